---
nvidia_node_access: api  # or host, where you have SSH
nvidia_driver_root: /home/kubernetes/bin/nvidia

nvidia_driver_enabled: false
nvidia_toolkit_enabled: false
nvidia_dra_enabled: false
