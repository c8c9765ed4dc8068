---
# GPU workers that have joined a Kubernetes 1.34 cluster.
gpu_nodes:
  hosts:
    gpu[1:4].example.com:
