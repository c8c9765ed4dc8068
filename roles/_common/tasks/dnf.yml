---
- name: Change packages with dnf
  module_defaults:
    ansible.builtin.dnf:
      lock_timeout: "{{ _nvidia_steps.lock_timeout }}"
      use_backend: dnf4  # or it gathers facts to find out
  block:
    - name: Remove packages
      ansible.builtin.dnf:
        name: "{{ _nvidia_steps.purge | first }}"
        state: absent
        disablerepo: "*"
      when: _nvidia_steps.purge | length > 0

    - name: Install the version set
      ansible.builtin.dnf:
        name: "{{ _nvidia_steps.packages | first }}"
        update_cache: "{{ _nvidia_steps.refresh }}"
        install_weak_deps: false
        allow_downgrade: true
        allowerasing: true
      when: _nvidia_steps.packages | length > 0

    - name: Remove what is left of the earlier set
      ansible.builtin.dnf:
        name: "{{ _nvidia_steps.remove | first }}"
        state: absent
        disablerepo: "*"
      when: _nvidia_steps.remove | length > 0
