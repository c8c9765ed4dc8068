---
- name: Survey and plan
  ansible.builtin.import_tasks: plan.yml

- name: Apply
  ansible.builtin.import_tasks: apply.yml

- name: Prove
  ansible.builtin.import_tasks: prove.yml

- name: Report
  ansible.builtin.import_tasks: report.yml
