---
- name: Remove the toolkit
  ansible.builtin.import_playbook: gpufleet.stack.site
  vars:
    nvidia_toolkit_state: absent
