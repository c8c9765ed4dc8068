---
- name: Run site
  ansible.builtin.import_playbook: gpufleet.stack.site
