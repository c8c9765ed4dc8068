---
- name: Use roles on some of the play's hosts
  hosts: gpu_nodes
  gather_facts: false
  roles:
    - role: gpufleet.stack.nvidia_driver
      when: inventory_hostname != 'gpu1'
      tags: [mine]
    - role: gpufleet.stack.nvidia_toolkit
      when: inventory_hostname == 'gpu1'
      tags: [mine]
