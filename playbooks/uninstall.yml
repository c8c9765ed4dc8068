---
- name: Remove every component that is on
  ansible.builtin.import_playbook: site.yml
  vars:
    _nvidia_playbook: uninstall
