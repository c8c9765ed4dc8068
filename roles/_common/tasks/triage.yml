---
- name: Look for faults on the host
  gpufleet.stack._stage:
    name: diagnose

- name: Look for faults through the cluster, and choose each sick node's remedy
  gpufleet.stack._stage:
    name: triage
  run_once: true
  ignore_errors: false
  register: _nvidia_fleet
