---
- name: Report
  gpufleet.stack._stage:
    name: report
  run_once: true
  register: _nvidia_report

- name: Fail the hosts that are not in order
  ansible.builtin.fail:
    msg: "{{ _nvidia_report.not_ok[inventory_hostname] | capitalize }}; the summary above says why."
  when: inventory_hostname in _nvidia_report.not_ok
