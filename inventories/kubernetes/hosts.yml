---
# GPU workers that have joined a cluster of Kubernetes 1.34 or newer.
gpu_nodes:
  hosts:
    gpu[1:4].example.com:
