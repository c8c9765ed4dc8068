---
- name: Survey, plan, apply and prove this role alone
  ansible.builtin.import_role:
    name: gpufleet.stack._common
  vars:
    _nvidia_run: nvidia_validation
