---
# GPU workers of a cluster with no route to the internet. Their own apt or dnf sources already point to a mirror.
gpu_nodes:
  hosts:
    gpu[1:4].example.com:
