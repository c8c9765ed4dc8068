---
- name: Use nvidia_toolkit alone
  hosts: gpu_nodes
  gather_facts: false
  roles:
    - role: gpufleet.stack.nvidia_toolkit
