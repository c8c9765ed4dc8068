---
- name: Run gpufleet.stack.resume
  ansible.builtin.import_playbook: gpufleet.stack.resume
