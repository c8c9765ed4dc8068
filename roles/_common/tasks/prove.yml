---
- name: Check the host
  gpufleet.stack._stage:
    name: prove_host

- name: Check the Nodes through the cluster, if there is one
  gpufleet.stack._stage:
    name: prove_cluster
  run_once: true
  register: _nvidia_proven

- name: Spare the hosts that need nothing more
  ansible.builtin.meta: end_role
  when:
    - inventory_hostname not in _nvidia_proven.hosts_to_close_or_open
    - inventory_hostname not in _nvidia_proven.hosts_for_a_person
    - inventory_hostname not in _nvidia_fleet.hosts_with_status_files
  tags: [always]

- name: Close or open the host in its scheduler
  ansible.builtin.include_tasks: steps.yml
  when: inventory_hostname in _nvidia_proven.hosts_to_close_or_open

- name: Gather the bundle for the vendor
  gpufleet.stack._stage:
    name: bundle
  when: inventory_hostname in _nvidia_proven.hosts_for_a_person

- name: Write the status files
  gpufleet.stack._stage:
    name: status_files
  when: inventory_hostname in _nvidia_fleet.hosts_with_status_files
