---
ansible_user: root
ansible_pipelining: true

nvidia_cluster_enabled: false
nvidia_toolkit_enabled: false
nvidia_dcgm_exporter_job_mapping_enabled: true

# A busy node is drained, and changed by the first run that finds its jobs ended.
nvidia_rollout_busy_nodes: wait
# Jobs take hours, so a run gives them only a moment.
nvidia_rollout_drain_timeout: 15
# The directory is hidden, or Ansible would read its files as inventories.
nvidia_rollout_drain_tasks: "{{ inventory_dir }}/.hooks/drain.yml"
nvidia_rollout_resume_tasks: "{{ inventory_dir }}/.hooks/resume.yml"
