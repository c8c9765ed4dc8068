---
- name: Close the Node, if a step needs that
  gpufleet.stack._stage:
    name: close
  register: _nvidia_guard

- name: Enter the roles that have steps
  ansible.builtin.include_tasks: role.yml
  loop: "{{ _nvidia_guard.roles }}"
  loop_control:
    loop_var: _nvidia_role
