---
- name: Survey the hosts, plan, and apply the cluster objects
  hosts: >-
    {{ nvidia_hosts | default('gpu_nodes') if query('inventory_hostnames', nvidia_hosts | default('gpu_nodes'))
       else undef(hint='No host matches nvidia_hosts (default: the group gpu_nodes). Check the inventory.') }}
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: [always]
  vars:
    _nvidia_run: "{{ _nvidia_playbook | default('site') }}"
  tasks:
    - name: Survey and plan
      ansible.builtin.import_role:
        name: gpufleet.stack._common
        tasks_from: plan.yml

- name: Change the hosts that have steps
  hosts: "{{ nvidia_hosts | default('gpu_nodes') }}"
  gather_facts: false
  strategy: ansible.builtin.host_pinned
  tags: [always]
  tasks:
    - name: Apply
      ansible.builtin.import_role:
        name: gpufleet.stack._common
        tasks_from: apply.yml

- name: Prove the hosts and report
  hosts: "{{ nvidia_hosts | default('gpu_nodes') }}"
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: [always]
  tasks:
    - name: Prove
      ansible.builtin.import_role:
        name: gpufleet.stack._common
        tasks_from: prove.yml

    - name: Report
      ansible.builtin.import_role:
        name: gpufleet.stack._common
        tasks_from: report.yml
