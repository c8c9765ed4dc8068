---
- name: Use nvidia_dra alone
  hosts: gpu_nodes
  gather_facts: false
  roles:
    - role: gpufleet.stack.nvidia_dra
