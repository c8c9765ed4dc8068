---
- name: Downgrade, and change the flavour where there are two
  ansible.builtin.import_playbook: gpufleet.stack.site
  vars:
    nvidia_driver_flavor: "{{ 'open' if inventory_hostname == 'alma' else 'proprietary' }}"
