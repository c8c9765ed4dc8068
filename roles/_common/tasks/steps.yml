---
- name: Fetch the steps
  gpufleet.stack._stage:
    name: steps
  register: _nvidia_plan
  no_log: true  # the runtime's configuration may hold passwords

- name: Close the Node, if a step needs that
  gpufleet.stack._stage:
    name: close
  register: _nvidia_guard

- name: Change the host
  when: _nvidia_guard.go_ahead
  block:
    - name: Enter the roles that have steps
      ansible.builtin.include_role:
        name: "gpufleet.stack.{{ _nvidia_role }}"
        tasks_from: apply.yml
      loop: "{{ _nvidia_plan.roles | list }}"
      loop_control:
        loop_var: _nvidia_role
      vars:
        _nvidia_steps: "{{ _nvidia_plan.roles[_nvidia_role] }}"
  rescue:
    - name: Note the failure for the report
      gpufleet.stack._stage:
        name: failure
        task: "{{ ansible_failed_task.name }}"
        result: "{{ ansible_failed_result }}"
