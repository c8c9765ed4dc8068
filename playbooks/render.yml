---
- name: Write the cluster objects to a file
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
        run: render

    - name: Render the objects
      gpufleet.stack._stage:
        name: render
      run_once: true
