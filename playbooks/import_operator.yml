---
- name: Import the settings of a GPU Operator
  # With no inventory, localhost stands in and the settings come from extra vars. Not so with one that cannot be read.
  hosts: >-
    {{ nvidia_hosts | default('gpu_nodes') if query('inventory_hostnames', nvidia_hosts | default('gpu_nodes'))
       else 'localhost' if not query('inventory_hostnames', 'all')
         and not ansible_inventory_sources | default([]) | difference(['/etc/ansible/hosts'])
       else undef(hint='No host matches nvidia_hosts (default: the group gpu_nodes). Check the inventory; '
                       ~ 'Ansible cannot read an INI file that is saved with a BOM.') }}
  gather_facts: false
  strategy: ansible.builtin.linear
  tags: [always]
  tasks:
    - name: Read the settings
      gpufleet.stack._settings:
        run: import_operator

    - name: Import the settings of the operator
      gpufleet.stack._stage:
        name: import_operator
      run_once: true
