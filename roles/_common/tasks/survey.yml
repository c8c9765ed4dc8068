---
- name: Read the settings
  gpufleet.stack._settings:
    run: "{{ _nvidia_run }}"

- name: Check the settings and the way to the cluster
  gpufleet.stack._stage:
    name: preflight
  run_once: true

- name: Survey the host
  gpufleet.stack._stage:
    name: survey
  no_log: true  # the runtime's configuration may hold passwords

- name: Find each host's Node and driver pool
  gpufleet.stack._stage:
    name: place
    inventory_hosts: "{{ query('inventory_hostnames', nvidia_hosts) }}"
  run_once: true
  register: _nvidia_placed

# Unlike a `when` on the task, this costs no worker process for each host that it spares.
- name: Spare the hosts that lack no package
  ansible.builtin.meta: end_role
  when: inventory_hostname not in _nvidia_placed.hosts_with_requests

- name: Resolve the packages that the host lacks
  gpufleet.stack._stage:
    name: resolve
