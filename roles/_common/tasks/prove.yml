---
- name: Check the host
  gpufleet.stack._stage:
    name: prove_host

- name: Label the Nodes, check them through the cluster, and open those that are proven
  gpufleet.stack._stage:
    name: prove_cluster
  run_once: true

- name: Write the status files
  gpufleet.stack._stage:
    name: status_files
  when: inventory_hostname in _nvidia_fleet.hosts_with_status_files
