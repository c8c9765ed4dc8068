---
- name: Run gpufleet.stack.maintain
  ansible.builtin.import_playbook: gpufleet.stack.maintain
