---
- name: Take the host's steps
  ansible.builtin.include_tasks: steps.yml
  when: inventory_hostname in _nvidia_fleet.hosts_with_steps
