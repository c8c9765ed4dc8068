---
- name: Read why Slurm has the node out of service
  ansible.builtin.command:
    argv: [sinfo, --noheader, --Node, --nodes, "{{ inventory_hostname }}", --format, "%E"]
  register: slurm_reason
  changed_when: false

- name: Drain the node, unless someone has already
  ansible.builtin.command:
    argv: [scontrol, update, "NodeName={{ inventory_hostname }}", State=DRAIN, Reason=gpufleet]
  when: slurm_reason.stdout_lines[0] == 'none'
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
