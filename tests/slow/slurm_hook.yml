---
- name: Run one of the shipped Slurm hooks alone
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Include the hook
      ansible.builtin.include_tasks: "{{ hook }}"
