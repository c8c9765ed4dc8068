---
- name: Run your drain tasks
  ansible.builtin.include_tasks: hook.yml
  vars:
    _nvidia_hook: "{{ _nvidia_slot.drain_tasks }}"
  when: _nvidia_slot.drain_tasks | length > 0

- name: Close and drain the Node, if a step needs that
  gpufleet.stack._stage:
    name: close
    waiting_for: "{{ nvidia_rollout_waiting_for | default([]) if _nvidia_slot.drain_tasks | length > 0 else [] }}"
  register: _nvidia_guard
  no_log: true  # it may survey the host, whose runtime's configuration may hold passwords

- name: Maintain the host
  ansible.builtin.include_tasks: maintain.yml
  when: _nvidia_guard.maintain_tasks | length > 0

- name: Enter the roles that have steps
  ansible.builtin.include_tasks: role.yml
  loop: "{{ _nvidia_guard.roles }}"
  loop_control:
    loop_var: _nvidia_role

- name: Prove the host, or roll it back
  ansible.builtin.include_tasks: settle.yml
  when: _nvidia_guard.settles
