---
all:
  vars:
    lab_nodes:
      - by-api,count=2,driver=gke,gated=yes
      - by-ssh,count=2,driver=gke
      - passthrough,count=1,binding=vfio,gated=yes
      - vgpu,count=1,binding=vgpu
    # As in inventories/managed-nodes.
    nvidia_node_access: api
    nvidia_driver_root: /home/kubernetes/bin/nvidia
    nvidia_driver_enabled: false
    nvidia_toolkit_enabled: false
    nvidia_dra_enabled: false
    nvidia_node_auto_taint: true
gpu_nodes:
  hosts:
    by-api:
      ansible_port: 9  # nothing listens there
    by-ssh:
      nvidia_node_access: host
    passthrough:
      nvidia_node_access: host
      nvidia_validation_wait_for_files: [/run/never]
    vgpu:
      nvidia_node_access: host
      nvidia_workload_type: vm-vgpu
