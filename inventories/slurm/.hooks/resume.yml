---
- name: Read why Slurm has the node out of service
  ansible.builtin.command:
    argv: [sinfo, --noheader, --Node, --nodes, "{{ inventory_hostname }}", --format, "%E"]
  register: slurm_reason
  changed_when: false

- name: Resume the node, if it was we who drained it
  ansible.builtin.command:
    argv: [scontrol, update, "NodeName={{ inventory_hostname }}", State=RESUME]
  when: slurm_reason.stdout_lines[0] == 'gpufleet'
  changed_when: true
