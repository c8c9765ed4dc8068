---
- name: Run gpufleet.stack.status
  ansible.builtin.import_playbook: gpufleet.stack.status
