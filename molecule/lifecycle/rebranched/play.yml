---
- name: Move to a branch with other package names and only open modules
  ansible.builtin.import_playbook: gpufleet.stack.site
  vars:
    nvidia_driver_version: auto
    nvidia_driver_branch: 620
