---
- name: Fetch the role's steps
  gpufleet.stack._stage:
    name: steps
    role: "{{ _nvidia_role }}"
  register: _nvidia_plan
  no_log: true  # the runtime's configuration may hold passwords

- name: Change the host
  when: _nvidia_plan.steps is defined
  block:
    - name: Take the role's steps
      ansible.builtin.include_role:
        name: "gpufleet.stack.{{ _nvidia_role }}"
        tasks_from: apply.yml
      vars:
        _nvidia_steps: "{{ _nvidia_plan.steps }}"
  rescue:
    - name: Note the failure
      ansible.builtin.import_tasks: failure.yml
