---
- name: Run gpufleet.stack.repair
  ansible.builtin.import_playbook: gpufleet.stack.repair
