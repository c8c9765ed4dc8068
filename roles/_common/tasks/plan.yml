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

- name: Resolve the packages that the host lacks
  gpufleet.stack._stage:
    name: resolve
  when: inventory_hostname in _nvidia_placed.hosts_with_requests

- name: Plan
  gpufleet.stack._stage:
    name: plan
  run_once: true
  register: _nvidia_fleet

- name: Apply the cluster objects
  gpufleet.stack._stage:
    name: objects
  run_once: true
