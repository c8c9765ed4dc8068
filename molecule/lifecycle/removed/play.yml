---
- name: Remove the driver
  ansible.builtin.import_playbook: gpufleet.stack.site
  vars:
    nvidia_driver_state: absent
