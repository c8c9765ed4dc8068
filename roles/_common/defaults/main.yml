---
# Described in meta/argument_specs.yml.
nvidia_hosts: gpu_nodes
nvidia_cluster_enabled: true
nvidia_cluster_kubeconfig: ""
nvidia_cluster_context: ""
nvidia_cluster_namespace: nvidia-gpu
nvidia_cluster_kubelet_root: /var/lib/kubelet
nvidia_image_registry: ""
nvidia_package_proxy: ""
nvidia_package_lock_timeout: 600
nvidia_node_name: ""
nvidia_node_gpu_count: 0
nvidia_node_labels: {}
nvidia_node_taint: gpufleet.stack/unproven=true:NoSchedule
nvidia_rollout_max_disruption: reload
nvidia_rollout_drain_timeout: 600
nvidia_uninstall_confirm: false
nvidia_report_dir: gpufleet-reports
nvidia_render_path: gpufleet-objects.yml
