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

- name: Plan
  gpufleet.stack._stage:
    name: plan
  run_once: true
  register: _nvidia_fleet

- name: Apply the cluster objects
  gpufleet.stack._stage:
    name: objects
  run_once: true
