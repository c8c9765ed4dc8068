---
- name: Take the first turn
  ansible.builtin.include_tasks: burn_in_turn.yml

- name: Give each node its verdict
  gpufleet.stack._stage:
    name: conclude_burn_in
  run_once: true
  register: _nvidia_concluded

- name: Store the verdict on a host that could not be closed
  gpufleet.stack._stage:
    name: record_verdict
  when: inventory_hostname in _nvidia_concluded.convicted_and_open
