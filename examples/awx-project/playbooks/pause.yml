---
- name: Run gpufleet.stack.pause
  ansible.builtin.import_playbook: gpufleet.stack.pause
