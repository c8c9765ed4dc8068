---
- name: Check the host
  gpufleet.stack._stage:
    name: prove_host

- name: Label the Nodes, check them through the cluster, and open those that are proven
  gpufleet.stack._stage:
    name: prove_cluster
  run_once: true
