---
- name: Stop services that must not run
  ansible.builtin.import_tasks: services.yml
  vars:
    _nvidia_units: "{{ _nvidia_steps.disable }}"

- name: Change files and packages
  environment:
    DEBIAN_FRONTEND: noninteractive
    # Packages' scripts start, restart and reload nothing: ours come up later, and other people's keep running.
    SYSTEMD_OFFLINE: "1"
    NEEDRESTART_SUSPEND: "1"
  block:
    - name: Clear the way for the packages
      ansible.builtin.command:
        argv: "{{ item }}"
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

    - name: Change packages with apt
      ansible.builtin.import_tasks: apt.yml
      when: _nvidia_steps.manager == 'apt'

    - name: Change packages with dnf
      ansible.builtin.import_tasks: dnf.yml
      when: _nvidia_steps.manager == 'dnf'

    - name: Delete files
      gpufleet.stack._write_files:
        files: "{{ _nvidia_steps.cleanup }}"
      when: _nvidia_steps.cleanup | length > 0
