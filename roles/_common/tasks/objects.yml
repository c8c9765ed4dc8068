---
- name: Apply the cluster objects
  gpufleet.stack._stage:
    name: objects
  run_once: true
