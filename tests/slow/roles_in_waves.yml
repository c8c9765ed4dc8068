---
- name: Use the driver role alone, in a linear play
  hosts: gpu_nodes
  gather_facts: false
  roles:
    - role: gpufleet.stack.nvidia_driver
