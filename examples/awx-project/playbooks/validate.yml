---
- name: Run gpufleet.stack.validate
  ansible.builtin.import_playbook: gpufleet.stack.validate
