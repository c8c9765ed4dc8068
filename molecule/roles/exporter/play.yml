---
- name: Use nvidia_dcgm_exporter alone
  hosts: gpu_nodes
  gather_facts: false
  vars:
    nvidia_dcgm_enabled: true
  roles:
    - role: gpufleet.stack.nvidia_dcgm_exporter
