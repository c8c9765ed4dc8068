---
- name: Use nvidia_validation alone
  hosts: gpu_nodes
  gather_facts: false
  roles:
    - role: gpufleet.stack.nvidia_validation
