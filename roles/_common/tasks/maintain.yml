---
- name: Run your maintenance tasks
  ansible.builtin.import_tasks: hook.yml
  vars:
    _nvidia_hook: "{{ _nvidia_guard.maintain_tasks }}"

- name: Survey the host again
  gpufleet.stack._stage:
    name: after_maintenance
  register: _nvidia_due
  no_log: true  # the runtime's configuration may hold passwords

- name: Build the module for a new kernel, and reboot
  ansible.builtin.include_tasks: role.yml
  loop: "{{ _nvidia_due.roles }}"
  loop_control:
    loop_var: _nvidia_role
