---
- name: Reload with the public module
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Reload
      gpufleet.stack.driver_module:
        state: reloaded
