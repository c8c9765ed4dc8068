---
- name: Run gpufleet.stack.uninstall
  ansible.builtin.import_playbook: gpufleet.stack.uninstall
