---
# The rollout's state machine says what comes next: the drain tasks, the maintenance tasks, each role, each role's
# rollback, and the resume tasks. It closes, proves and opens the node in between. docs/architecture.md draws it.
- name: Do what is due between the steps, such as a drain or the checks
  gpufleet.stack._stage:
    name: advance
    waiting_for: "{{ nvidia_rollout_waiting_for | default([]) }}"
  register: _nvidia_next
  no_log: true  # the runtime's configuration may hold passwords

- name: Run the tasks that are due
  ansible.builtin.include_tasks: "{{ 'hook.yml' if _nvidia_next.hook else 'role.yml' }}"
  when: _nvidia_next.hook | length > 0 or _nvidia_next.role | length > 0
