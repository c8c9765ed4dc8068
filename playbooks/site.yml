---
- name: Survey the hosts, plan, and apply the cluster objects
  hosts: >-
    {{ nvidia_hosts | default('gpu_nodes') if query('inventory_hostnames', nvidia_hosts | default('gpu_nodes'))
       else undef(hint='No host matches nvidia_hosts (default: the group gpu_nodes). Check the inventory; '
                       ~ 'Ansible cannot read an INI file that is saved with a BOM.') }}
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

# Three turns, because a host that waits for a slot holds a fork, which one that has a slot may need.
# They do without end_host, with which Ansible's time grows with the cube of the fleet.
- name: Finish the hosts that an earlier run has left closed
  hosts: "{{ nvidia_hosts | default('gpu_nodes') }}"
  gather_facts: false
  strategy: ansible.builtin.host_pinned
  tags: [always]
  vars:
    _nvidia_slides: true
  tasks:
    - name: Skip the turn if it is no host's
      ansible.builtin.meta: end_play
      when: "'resumed' not in _nvidia_fleet.turns.values()"

    - name: Apply
      ansible.builtin.include_role:
        name: gpufleet.stack._common
        tasks_from: turn.yml
      when: _nvidia_fleet.turns[inventory_hostname] | default('') == 'resumed'

- name: Change the hosts that have steps
  hosts: "{{ nvidia_hosts | default('gpu_nodes') }}"
  gather_facts: false
  strategy: ansible.builtin.host_pinned
  tags: [always]
  vars:
    _nvidia_slides: true
  tasks:
    - name: Skip the turn if it is no host's
      ansible.builtin.meta: end_play
      when: "'ready' not in _nvidia_fleet.turns.values()"

    - name: Apply
      ansible.builtin.include_role:
        name: gpufleet.stack._common
        tasks_from: turn.yml
      when: _nvidia_fleet.turns[inventory_hostname] | default('') == 'ready'

- name: Close the busy hosts, and change them once their jobs have ended
  hosts: "{{ nvidia_hosts | default('gpu_nodes') }}"
  gather_facts: false
  strategy: ansible.builtin.host_pinned
  tags: [always]
  vars:
    _nvidia_slides: true
  tasks:
    - name: Skip the turn if it is no host's
      ansible.builtin.meta: end_play
      when: "'busy' not in _nvidia_fleet.turns.values()"

    - name: Apply
      ansible.builtin.include_role:
        name: gpufleet.stack._common
        tasks_from: turn.yml
      when: _nvidia_fleet.turns[inventory_hostname] | default('') == 'busy'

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
