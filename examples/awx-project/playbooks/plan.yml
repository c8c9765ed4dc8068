---
- name: Run gpufleet.stack.plan
  ansible.builtin.import_playbook: gpufleet.stack.plan
