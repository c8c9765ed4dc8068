---
- name: Read the settings
  gpufleet.stack._settings:
    run: "{{ _nvidia_run }}"
  run_once: true
  register: _nvidia_read

- name: Check the settings and the way to the cluster
  gpufleet.stack._stage:
    name: preflight
  run_once: true

- name: Spare the hosts that the cluster knows
  ansible.builtin.meta: end_role
  when: inventory_hostname not in _nvidia_read.hosts_without_cluster
  tags: [always]

- name: Survey the host
  gpufleet.stack._stage:
    name: survey
  when: inventory_hostname in _nvidia_read.hosts_without_cluster
  no_log: true  # the runtime's configuration may hold passwords
