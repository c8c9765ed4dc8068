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
        description: Whether the host is a Kubernetes node. If false, only what is installed on the host is managed.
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
      nvidia_cluster_host_root:
        description: Where the nodes' root file system is, as pods mount it.
        type: path
        default: /
      nvidia_image_registry:
        description: A registry, with an optional path, that takes the place of the registry host in every image.
        type: str
        default: ""
      nvidia_image_pull_secrets:
        description: Secrets in our namespace for pulling every image.
        type: list
        elements: str
        default: []
      nvidia_daemonsets_labels:
        description: Labels for the collection's DaemonSets, its controller, and their pods.
        type: dict
        default: {}
      nvidia_daemonsets_annotations:
        description: Annotations for the collection's DaemonSets, its controller, and their pods.
        type: dict
        default: {}
      nvidia_daemonsets_tolerations:
        description: >-
          More tolerations for the collection's pods. The DaemonSets already tolerate the gate and every C(NoSchedule)
          taint.
        type: list
        elements: dict
        default: []
      nvidia_daemonsets_priority_class:
        description: >-
          The priority class of the collection's pods. A critical one reaches only the allocators, and comes with the
          ResourceQuota that GKE wants for it; the other pods then get C(gpufleet-nvidia), which preempts nothing.
        type: str
        default: system-node-critical
      nvidia_daemonsets_pod_security_context:
        description: The security context for the pods of the collection's DaemonSets and of its controller.
        type: dict
        default: {}
      nvidia_daemonsets_update_strategy:
        description: How DCGM's pods are updated. The allocators' are replaced by C(site), on idle nodes.
        type: str
        choices: [RollingUpdate, OnDelete]
        default: RollingUpdate
      nvidia_daemonsets_max_unavailable:
        description: How many of DCGM's pods a rolling update takes down, as a count or a percentage.
        type: str
        default: "25%"
      nvidia_package_proxy:
        description: >-
          An HTTP proxy, with no login, for the package sources that the collection adds. The package manager's own
          settings apply too.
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
      nvidia_node_access:
        description: >-
          With C(api) the collection never logs in. The host's roles are off, the facts come from the Node, and the GPU
          checks run in a pod.
        type: str
        choices: [host, api]
        default: host
      nvidia_node_gpu_count:
        description: The host fails with fewer GPUs than this. With 0, with fewer than were last proven.
        type: int
        default: 0
      nvidia_node_timeout:
        description: >-
          Seconds that a survey or a check may take on one host, beyond the waits that it was asked for. A connection
          that has died, or a Node that was deleted in mid-change, is given up after as long.
        type: int
        default: 300
      nvidia_node_hold:
        description: >-
          A reason, such as a ticket, to take the node out for repair. C(site) closes it, and every run leaves it alone.
          Once you remove this setting, C(site) checks the node and opens it.
        type: str
        default: ""
      nvidia_node_labels:
        description: Labels to put on the Node. Driver pools match them, also with no cluster.
        type: dict
        default: {}
      nvidia_node_taint:
        description: >-
          The gate, a taint that keeps jobs off a new Node. It is lifted once the checks pass or, with validation off,
          once nothing is left to change.
        type: str
        default: gpufleet.stack/unproven=true:NoSchedule
      nvidia_node_auto_taint:
        description: Have C(site) put the gate taint, once, on a Node that was never proven.
        type: bool
        default: false
      nvidia_workload_type:
        description: >-
          What the node's GPUs are for. The VM types get only their own roles and checks. C(auto) reads the Node label
          C(nvidia.com/gpu.workload.config).
        type: str
        choices: [auto, container, vm-passthrough, vm-vgpu]
        default: auto
      nvidia_rollout_max_disruption:
        description: >-
          The most that a run may disturb. C(restart) is of the container runtime, and containers keep running.
          C(reload) is of the driver or the DRA plugin, and waits for a node with no GPU workload. C(reboot) waits for
          one with no workload at all.
        type: str
        choices: [none, restart, reload, reboot]
        default: reload
      nvidia_rollout_busy_nodes:
        description: >-
          For a node whose workloads are in the way. C(skip) leaves it for a later run. C(wait) closes it and lets
          them finish, across runs if need be. C(evict) drains it.
        type: str
        choices: [skip, wait, evict]
        default: skip
      nvidia_rollout_max_unavailable:
        description: >-
          How many GPU nodes may be unavailable at once, for any reason: a count, or a percentage that is rounded down
          to at least 1.
        type: str
        default: "25%"
      nvidia_rollout_strategy:
        description: How the window grows after the canary.
        type: str
        choices: [exponential, linear, fixed]
        default: exponential
      nvidia_rollout_initial_batch:
        description: The least that the window is after the canary, and its size with C(fixed).
        type: int
        default: 1
      nvidia_rollout_max_failures:
        description: With this many failed nodes, no other starts toward the same target.
        type: int
        default: 1
      nvidia_rollout_slot_timeout:
        description: Seconds that a host waits for a slot while other nodes make progress.
        type: int
        default: 14400
      nvidia_rollout_drain_timeout:
        description: Seconds to wait for a node's workloads to leave, and for each of our own pods and objects.
        type: int
        default: 600
      nvidia_rollout_protected_pods:
        description: A label selector. Nothing is evicted from a node while such a pod is in the way.
        type: str
        default: ""
      nvidia_rollout_evict_unmanaged:
        description: Also evict pods that no controller would start again.
        type: bool
        default: false
      nvidia_rollout_evict_local_data:
        description: Also evict pods with an emptyDir on disk, whose data is lost.
        type: bool
        default: false
      nvidia_rollout_drain_tasks:
        description: >-
          A file of your tasks that closes a node, as for Slurm. It runs before the drain, and must be safe to repeat.
        type: path
        default: ""
      nvidia_rollout_resume_tasks:
        description: >-
          A file of your tasks that opens a node which the drain tasks have closed. It runs once the node is proven.
        type: path
        default: ""
      nvidia_rollout_retry:
        description: >-
          Forget the failures that have stopped the rollout, and start another canary if the first is lost. With
          C(burn_in), begin an unfinished burn-in anew.
        type: bool
        default: false
      nvidia_rollout_abort:
        description: >-
          Stop the runs that are going now, open the nodes that we have closed and not yet changed, and start no other.
        type: bool
        default: false
      nvidia_rollout_reason:
        description: Why you pause or abort. The other runs and the playbook C(status) show it.
        type: str
        default: ""
      nvidia_rollout_state_dir:
        description: Where the controller keeps the rollouts' ledger and the burn-in results of hosts without a cluster.
        type: path
        default: ~/.ansible/gpufleet
      nvidia_rollout_adopt_operator:
        description: Take Nodes over from a running GPU Operator, with the canary, budget and drain of a rollout.
        type: bool
        default: false
      nvidia_rollout_burn_in:
        description: >-
          Keep the gate on a new Node until it has passed C(burn_in). Stress the canary of a new driver before and after
          its change, and roll it back if it has become slower.
        type: bool
        default: false
      nvidia_maintain_tasks:
        description: >-
          A file of your tasks for the playbook C(maintain), such as a kernel update. They must be safe to repeat.
        type: path
        default: ""
      nvidia_maintain_interval:
        description: Seconds for which C(maintain) skips a node that is done with the same tasks. With 0 it skips none.
        type: int
        default: 518400
      nvidia_repair_max_nodes:
        description: >-
          A count or a percentage of the fleet, and at least one. With more sick nodes, C(repair) touches none.
        type: str
        default: 10%
      nvidia_repair_release:
        description: >-
          Let a node that C(repair) or C(burn_in) has condemned open again once its checks pass. Give it for one run of
          C(site) or C(repair).
        type: bool
        default: false
      nvidia_burn_in_level:
        description: DCGM's level in a burn-in, from 1 to 4. Level 3 is the first that stresses the GPUs.
        type: int
        default: 3
      nvidia_burn_in_tolerance:
        description: How far a node's result may be below the median of like nodes, or below its own past.
        type: str
        default: 10%
      nvidia_burn_in_floors:
        description: By measurement, such as C(nccl_gb_s), the least value with which a node passes.
        type: dict
        default: {}
      nvidia_burn_in_kind:
        description: The node's type of server, by any name. C(burn_in) compares only nodes that have the same.
        type: str
        default: ""
      nvidia_burn_in_group:
        description: The node's rack or fabric, by any name. C(burn_in) pairs only nodes that have the same.
        type: str
        default: ""
      nvidia_uninstall_confirm:
        description: The playbook C(uninstall) runs only with this.
        type: bool
        default: false
      nvidia_report_dir:
        description: Where the report is written, on the controller.
        type: path
        default: gpufleet-reports
      nvidia_report_fail_on:
        description: The statuses of a host that make the run fail. Leave C(deferred) out to let a busy node pass.
        type: list
        elements: str
        default: [failed, unreachable, blocked, unproven, deferred]
      nvidia_report_driver_versions:
        description: Have C(plan) list the driver versions that each host could take. It then reads the repositories.
        type: bool
        default: false
      nvidia_import_path:
        description: >-
          The file, or directory of files, that the C(import_operator) playbook reads. If empty, it reads the cluster.
        type: path
        default: ""
      nvidia_import_output:
        description: Where C(import_operator) writes the variables.
        type: path
        default: gpufleet-imported.yml
      nvidia_import_overwrite:
        description: Let C(import_operator) replace a file that is there.
        type: bool
        default: false
      nvidia_render_path:
        description: Where the C(render) playbook writes the cluster objects.
        type: path
        default: gpufleet-objects.yml
      nvidia_render_apis:
        description: >-
          The optional APIs that C(render) takes the cluster to serve. Others are C(monitoring.coreos.com/v1),
          C(security.openshift.io/v1) and the beta versions of the first.
        type: list
        elements: str
        default: ["resource.k8s.io/v1"]
      nvidia_awx_name:
        description: The name of the project that the C(awx) playbook loads. The names of the templates begin with it.
        type: str
        default: GPU fleet
      nvidia_awx_organization:
        description: The organization in AWX that gets the project and the templates.
        type: str
        default: Default
      nvidia_awx_scm_url:
        description: The project's git repository, this one or your own. Required by the C(awx) playbook.
        type: str
        default: ""
      nvidia_awx_scm_branch:
        description: The project's branch, tag or commit. If empty, the repository's default branch.
        type: str
        default: ""
      nvidia_awx_inventory:
        description: The inventory in AWX that the templates run on. Required by the C(awx) playbook.
        type: str
        default: ""
      nvidia_awx_inventory_source:
        description: An inventory file in the project, from which AWX refreshes that inventory before each job.
        type: str
        default: ""
      nvidia_awx_execution_environment:
        description: The execution environment in AWX. If empty, it is left to AWX.
        type: str
        default: ""
      nvidia_awx_scm_credential:
        description: The name of the credential in AWX for the repository.
        type: str
        default: ""
      nvidia_awx_machine_credential:
        description: The name of the credential in AWX for SSH.
        type: str
        default: ""
      nvidia_awx_cluster_credential:
        description: The name of the Kubernetes token. With it, the templates ignore the inventory's kubeconfig.
        type: str
        default: ""
      nvidia_awx_vault_credential:
        description: The name of the credential in AWX for vaulted variables.
        type: str
        default: ""
      nvidia_awx_schedule:
        description: When C(validate) runs, as an iCalendar rule with C(DTSTART) and C(INTERVAL).
        type: str
        default: DTSTART:20260101T030000Z RRULE:FREQ=DAILY;INTERVAL=1
      nvidia_awx_schedule_enabled:
        description: Whether the schedule of C(validate) is on.
        type: bool
        default: true
      nvidia_awx_repair_schedule:
        description: When C(repair) runs, as an iCalendar rule with C(DTSTART) and C(INTERVAL).
        type: str
        default: DTSTART:20260101T003000Z RRULE:FREQ=HOURLY;INTERVAL=1
      nvidia_awx_repair_schedule_enabled:
        description: Whether the schedule of C(repair) is on.
        type: bool
        default: false
      nvidia_awx_job_slices:
        description: >-
          Into how many slices AWX splits each job. The templates pass it on, and above 1 a run knows that it sees only
          a part of the inventory.
        type: int
        default: 1
