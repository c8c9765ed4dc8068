---
- name: Run your tasks node by node, inside the guard
  ansible.builtin.import_playbook: site.yml
  vars:
    _nvidia_playbook: maintain
