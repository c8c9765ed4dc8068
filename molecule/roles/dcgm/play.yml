---
- name: Use nvidia_dcgm alone
  hosts: gpu_nodes
  gather_facts: false
  vars:
    nvidia_dcgm_enabled: true
  roles:
    - role: gpufleet.stack.nvidia_dcgm
