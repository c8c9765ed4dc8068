---
- name: Roll back
  block:
    - name: Take the steps that undo the role's
      ansible.builtin.include_role:
        name: "gpufleet.stack.{{ _nvidia_role }}"
        tasks_from: apply.yml
      vars:
        _nvidia_steps: "{{ _nvidia_undo.steps }}"

    - name: Note the rollback
      gpufleet.stack._stage:
        name: rolled_back
  rescue:
    - name: Note that the rollback failed
      gpufleet.stack._stage:
        name: failure
        role: "{{ _nvidia_role }}"
        task: "{{ ansible_failed_task.name }}"
        module: "{{ ansible_failed_task.action }}"
        result: "{{ ansible_failed_result }}"
