---
# Nodes whose driver, toolkit and device plugin come with the image, as on GKE. The hosts are the Nodes' names.
gpu_nodes:
  hosts:
    gke-training-gpu-pool-5d1c2a7e-0k3x:
    gke-training-gpu-pool-5d1c2a7e-9bqw:
