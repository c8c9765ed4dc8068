---
- name: Write files
  gpufleet.stack._write_files:
    files: "{{ _nvidia_steps.file }}"
  when: _nvidia_steps.file | length > 0

- name: Change packages
  environment:
    NEEDRESTART_SUSPEND: "1"  # or Ubuntu restarts other people's services
  block:
    - name: Install the version set
      ansible.builtin.apt:
        name: "{{ _nvidia_steps.packages | first }}"
        update_cache: true
        install_recommends: false
        allow_downgrade: true
        policy_rc_d: 101  # services start later, once the module is loaded
        lock_timeout: 600
      when: _nvidia_steps.packages | length > 0

    - name: Remove what is left of the earlier set
      ansible.builtin.apt:
        name: "{{ _nvidia_steps.remove | first }}"
        state: absent
        lock_timeout: 600
      when: _nvidia_steps.remove | length > 0
