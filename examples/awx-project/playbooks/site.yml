---
- name: Run gpufleet.stack.site
  ansible.builtin.import_playbook: gpufleet.stack.site
