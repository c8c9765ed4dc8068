---
- name: Check the host
  gpufleet.stack._stage:
    name: prove_host

- name: Check the Nodes through the cluster, if there is one
  gpufleet.stack._stage:
    name: prove_cluster
  run_once: true

- name: Spare the hosts that keep no status files
  ansible.builtin.meta: end_role
  when: inventory_hostname not in _nvidia_fleet.hosts_with_status_files
  tags: [always]

- name: Write the status files
  gpufleet.stack._stage:
    name: status_files
  when: inventory_hostname in _nvidia_fleet.hosts_with_status_files
