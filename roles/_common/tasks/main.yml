---
- name: Survey and plan
  ansible.builtin.import_tasks: plan.yml

- name: Apply
  ansible.builtin.include_tasks: apply.yml
  loop: [resumed, ready, busy]
  loop_control:
    loop_var: _nvidia_turn

- name: Prove
  ansible.builtin.import_tasks: prove.yml

- name: Report
  ansible.builtin.import_tasks: report.yml
