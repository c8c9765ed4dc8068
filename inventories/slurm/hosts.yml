---
# Slurm compute nodes. The hosts have the names that Slurm knows them by.
gpu_nodes:
  hosts:
    gpu[1:4]:
