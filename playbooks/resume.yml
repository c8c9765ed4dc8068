---
- name: Resume every rollout
  hosts: "{{ _nvidia_hosts_or_localhost }}"
  vars_files: [vars/hosts.yml]
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: [always]
  tasks:
    - name: Read the settings
      gpufleet.stack._settings:
        run: resume
      run_once: true

    - name: Resume the rollouts
      gpufleet.stack._stage:
        name: resume
      run_once: true
