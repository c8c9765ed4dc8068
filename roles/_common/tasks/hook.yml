---
- name: Run a file of your tasks
  block:
    - name: Include the file
      ansible.builtin.include_tasks: "{{ _nvidia_hook }}"
  rescue:
    - name: Note the failure
      ansible.builtin.import_tasks: failure.yml
