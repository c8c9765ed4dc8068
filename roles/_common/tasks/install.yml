---
- name: Stop services that must not run
  ansible.builtin.import_tasks: services.yml
  vars:
    _nvidia_units: "{{ _nvidia_steps.disable }}"

- name: Clear the way for the packages
  ansible.builtin.command:
    argv: "{{ item }}"
  environment:
    DEBIAN_FRONTEND: noninteractive
  loop: "{{ _nvidia_steps.prepare }}"
  register: _nvidia_prepared
  until: _nvidia_prepared is succeeded or 'lock' not in _nvidia_prepared.stderr | default('')
  retries: "{{ _nvidia_steps.lock_timeout // 5 + 1 }}"
  delay: 5
  changed_when: true

- name: Write files
  gpufleet.stack._write_files:
    files: "{{ _nvidia_steps.file }}"
  when: _nvidia_steps.file | length > 0

- name: Change packages
  ansible.builtin.include_tasks: "{{ _nvidia_steps.manager }}.yml"
  when: (_nvidia_steps.purge + _nvidia_steps.packages + _nvidia_steps.remove) | length > 0

- name: Delete files
  gpufleet.stack._write_files:
    files: "{{ _nvidia_steps.cleanup }}"
  when: _nvidia_steps.cleanup | length > 0
