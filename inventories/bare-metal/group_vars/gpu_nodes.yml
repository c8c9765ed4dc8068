---
ansible_user: root
ansible_pipelining: true

nvidia_cluster_enabled: false
# nvidia_driver_version: 580.178.04  # to name an exact version
nvidia_dcgm_enabled: true
