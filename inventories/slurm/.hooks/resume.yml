---
- name: Ask Slurm about the node
  ansible.builtin.command:
    argv: [scontrol, show, node, "{{ inventory_hostname }}"]
  register: slurm_node
  changed_when: false

- name: Resume the node, if it was we who drained it
  vars:
    slurm_reason: >-
      {{ slurm_node.stdout | regex_findall('(?m)^ +Reason=(.*) \[.*\]$') | first | default('') }}
  ansible.builtin.command:
    argv: [scontrol, update, "NodeName={{ inventory_hostname }}", State=RESUME]
  when:
    - slurm_node.stdout is search('(?m)^ +State=[^ ]*[+]DRAIN')
    # Slurm adds " : Not responding" when a reboot takes longer than its SlurmdTimeout.
    - "slurm_reason is match('gpufleet( ?: .*)?$')"
  changed_when: true
