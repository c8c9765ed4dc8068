---
- name: Survey and plan
  ansible.builtin.import_tasks: plan.yml

- name: Apply
  ansible.builtin.include_tasks: turn.yml
  when: _nvidia_fleet.turns[inventory_hostname] | default('') == _nvidia_turn
  loop: [resumed, ready, busy]
  loop_control:
    loop_var: _nvidia_turn

- name: Prove
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: prove.yml

- name: Report
  ansible.builtin.import_tasks: report.yml
