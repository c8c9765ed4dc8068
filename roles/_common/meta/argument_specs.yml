---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: "Private: survey, plan, apply and prove, and the settings that all roles share"
    description: >-
      Internal to the collection. Its settings are public, and apply to every role and playbook.
    options:
      nvidia_hosts:
        description: The host pattern that the playbooks act on. Set it as an extra var.
        type: raw
        default: gpu_nodes
      nvidia_cluster_enabled:
        description: Whether the host is a Kubernetes node. If false, only the host half is managed.
        type: bool
        default: true
      nvidia_cluster_kubeconfig:
        description: The kubeconfig on the controller. If empty, C(K8S_AUTH_*), C(KUBECONFIG) or C(~/.kube/config).
        type: path
        default: ""
      nvidia_cluster_context:
        description: The context in the kubeconfig. If empty, the current one.
        type: str
        default: ""
      nvidia_cluster_namespace:
        description: The namespace of our pods. It is labelled to admit privileged pods and admin access to devices.
        type: str
        default: nvidia-gpu
      nvidia_cluster_kubelet_root:
        description: The kubelet's root directory on the nodes.
        type: path
        default: /var/lib/kubelet
      nvidia_image_registry:
        description: A registry, with an optional path, that takes the place of the registry host in every image.
        type: str
        default: ""
      nvidia_package_proxy:
        description: An HTTP proxy for the package sources that we add. The host's own apt and dnf settings apply too.
        type: str
        default: ""
      nvidia_package_lock_timeout:
        description: Seconds to wait while another program has the package manager.
        type: int
        default: 600
      nvidia_node_name:
        description: The host's Node. If empty, it is found by system UUID, machine ID or name.
        type: str
        default: ""
      nvidia_node_gpu_count:
        description: The host fails with fewer GPUs than this. With 0, with fewer than were last proven.
        type: int
        default: 0
      nvidia_node_labels:
        description: Labels to put on the Node. Driver pools match them, also with no cluster.
        type: dict
        default: {}
      nvidia_node_taint:
        description: The gate taint. It is lifted on proof, or on convergence where validation is off.
        type: str
        default: gpufleet.stack/unproven=true:NoSchedule
      nvidia_rollout_max_disruption:
        description: >-
          The most that a run may disturb. C(restart) is of the container runtime, and containers keep running.
          C(reload) is of the driver or the DRA plugin, and waits for a node with no GPU workload. C(reboot) waits for
          one with no workload at all.
        type: str
        choices: [none, restart, reload, reboot]
        default: reload
      nvidia_rollout_drain_timeout:
        description: Seconds to wait for each of our pods to leave a node before a reload.
        type: int
        default: 600
      nvidia_uninstall_confirm:
        description: The playbook C(uninstall) runs only with this.
        type: bool
        default: false
      nvidia_report_dir:
        description: Where the report is written, on the controller.
        type: path
        default: gpufleet-reports
      nvidia_render_path:
        description: Where the C(render) playbook writes the cluster objects.
        type: path
        default: gpufleet-objects.yml
