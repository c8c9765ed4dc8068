---
- name: Report
  gpufleet.stack._stage:
    name: report
  run_once: true
  register: _nvidia_report

- name: Spare the hosts that are in order
  ansible.builtin.meta: end_role
  when: inventory_hostname not in _nvidia_report.not_ok
  tags: [always]

- name: Fail the hosts that are not in order
  ansible.builtin.fail:
    msg: "{{ _nvidia_report.not_ok[inventory_hostname] | capitalize }}; the summary above says why."
  when: inventory_hostname in _nvidia_report.not_ok
