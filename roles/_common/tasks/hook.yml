---
- name: Run a file of your tasks
  block:
    - name: Include the file
      ansible.builtin.include_tasks: "{{ _nvidia_next.hook }}"
      vars:
        nvidia_rollout_closing_reason: "{{ _nvidia_next.reason }}"
  rescue:
    - name: Note the failure
      ansible.builtin.import_tasks: failure.yml

- name: Return to the change
  ansible.builtin.include_tasks: steps.yml
