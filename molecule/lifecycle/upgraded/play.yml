---
- name: Upgrade within the branch
  ansible.builtin.import_playbook: gpufleet.stack.site
  vars:
    nvidia_driver_version: auto
    nvidia_driver_state: latest
