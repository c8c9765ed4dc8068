---
- name: Show what site would do
  hosts: >-
    {{ nvidia_hosts | default('gpu_nodes') if query('inventory_hostnames', nvidia_hosts | default('gpu_nodes'))
       else undef(hint='No host matches nvidia_hosts (default: the group gpu_nodes). Check the inventory; '
                       ~ 'Ansible cannot read an INI file that is saved with a BOM.') }}
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: [always]
  vars:
    _nvidia_run: plan
  tasks:
    - name: Survey and plan
      ansible.builtin.import_role:
        name: gpufleet.stack._common
        tasks_from: plan.yml

    - name: Report
      ansible.builtin.import_role:
        name: gpufleet.stack._common
        tasks_from: report.yml
