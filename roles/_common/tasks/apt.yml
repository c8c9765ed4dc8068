---
- name: Change packages with apt
  module_defaults:
    ansible.builtin.apt:
      lock_timeout: "{{ _nvidia_steps.lock_timeout }}"
  block:
    - name: Remove packages
      ansible.builtin.apt:
        name: "{{ _nvidia_steps.purge | first }}"
        state: absent
        purge: true
      when: _nvidia_steps.purge | length > 0

    - name: Install the version set
      ansible.builtin.apt:
        name: "{{ _nvidia_steps.packages | first }}"
        update_cache: "{{ _nvidia_steps.refresh }}"
        install_recommends: false
        allow_downgrade: true
      when: _nvidia_steps.packages | length > 0

    - name: Remove what is left of the earlier set
      ansible.builtin.apt:
        name: "{{ _nvidia_steps.remove | first }}"
        state: absent
      when: _nvidia_steps.remove | length > 0
