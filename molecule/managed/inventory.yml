---
# group_vars/gpu_nodes.yml is a link to that of inventories/managed-nodes.
all:
  vars:
    lab_nodes:
      - by-api,count=2,driver=gke,gated=yes
      - by-ssh,count=2,driver=gke
      - passthrough,count=1,binding=vfio,gated=yes
      - vgpu,count=1,binding=vgpu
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
