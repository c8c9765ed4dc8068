---
# Several GPU generations and systems in one cluster. Nothing here says which host has which.
gpu_nodes:
  hosts:
    gpu[1:8].example.com:
    gpu9.example.com:
      nvidia_node_labels:
        example.com/ring: canary
