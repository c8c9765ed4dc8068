---
# GPU servers with no Kubernetes.
gpu_nodes:
  hosts:
    gpu[1:4].example.com:
