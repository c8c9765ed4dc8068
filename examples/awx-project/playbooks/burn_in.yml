---
- name: Run gpufleet.stack.burn_in
  ansible.builtin.import_playbook: gpufleet.stack.burn_in
