---
# sinfo would say nothing of a node that is in no partition.
- name: Ask Slurm about the node
  ansible.builtin.command:
    argv: [scontrol, show, node, "{{ inventory_hostname }}"]
  register: slurm_node
  changed_when: false

# The state decides: without slurmdbd, a node in service still shows the reason of its last drain.
# A node that is only down may return to service as soon as slurmd starts, so it is drained too.
- name: Drain the node, unless someone has already
  vars:
    slurm_reason: >-
      {{ slurm_node.stdout | regex_findall('(?m)^ +Reason=(.*) \[.*\]$') | first | default('') }}
    slurm_is_down: "{{ slurm_node.stdout is search('(?m)^ +State=DOWN') }}"
    # The reason of whoever set it down stays, and the resume tasks then leave the node to them.
    slurm_is_theirs: "{{ slurm_is_down and not slurm_reason.endswith('Not responding') }}"
    slurm_our_reason: "{{ ['gpufleet', nvidia_rollout_closing_reason | default('')] | select | join(': ') }}"
    slurm_new_reason: "{{ slurm_reason if slurm_is_theirs else slurm_our_reason }}"
  ansible.builtin.command:
    argv: [scontrol, update, "NodeName={{ inventory_hostname }}", State=DRAIN, "Reason={{ slurm_new_reason }}"]
    expand_argument_vars: false
  when: slurm_node.stdout is not search('(?m)^ +State=[^ ]*[+](DRAIN|FAIL)')
  changed_when: true

# A job may have a GPU allocated and not yet open.
- name: Look for jobs
  ansible.builtin.command:
    argv: [squeue, --noheader, --nodelist, "{{ inventory_hostname }}", --format, "job %i"]
  register: slurm_jobs
  changed_when: false

- name: Say what the node still waits for
  ansible.builtin.set_fact:
    nvidia_rollout_waiting_for: "{{ slurm_jobs.stdout_lines }}"
