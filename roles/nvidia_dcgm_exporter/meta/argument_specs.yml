---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Export GPU metrics for Prometheus
    description: Runs dcgm-exporter, as a pod or as a service of the host.
    options:
      nvidia_dcgm_exporter_enabled:
        description: Whether the exporter is managed.
        type: bool
        default: true
      nvidia_dcgm_exporter_state:
        description: For packages, C(latest) follows the newest version, and asks the repository on every run.
        type: str
        choices: [present, latest, absent]
        default: present
      nvidia_dcgm_exporter_package_version:
        description: >-
          The exact version on a host, from the driver's repository. C(auto) keeps the installed one; a fresh host
          gets the newest.
        type: str
        default: auto
      nvidia_dcgm_exporter_adopt:
        description: Take over an exporter package that we did not install.
        type: bool
        default: false
      nvidia_dcgm_exporter_address:
        description: Where it listens on a host. With no address before the colon, on all.
        type: str
        default: ":9400"
      nvidia_dcgm_exporter_counters:
        description: >-
          The text of a counters file, in place of NVIDIA's defaults. Each line has a field, a type and a help text.
        type: str
        default: ""
      nvidia_dcgm_exporter_config_map:
        description: A ConfigMap of yours in our namespace that has the counters, under the key C(dcgm-metrics.csv).
        type: str
        default: ""
      nvidia_dcgm_exporter_job_mapping_enabled:
        description: >-
          Label series with the HPC jobs that your scheduler notes in a directory. The collection does not write those
          notes. Under Slurm, your prolog and epilog must.
        type: bool
        default: false
      nvidia_dcgm_exporter_job_mapping_directory:
        description: The directory on the hosts in which your scheduler notes the jobs.
        type: path
        default: /var/lib/dcgm-exporter/job-mapping
      nvidia_dcgm_exporter_repository:
        description: The registry and path of the image.
        type: str
        default: nvcr.io/nvidia/k8s
      nvidia_dcgm_exporter_image:
        description: The name of the image.
        type: str
        default: dcgm-exporter
      nvidia_dcgm_exporter_version:
        description: >-
          The tag or digest of the image. C(auto) keeps the one that the cluster runs; a fresh install gets the newest
          that we know.
        type: str
        default: auto
      nvidia_dcgm_exporter_image_pull_policy:
        description: When the image is pulled.
        type: str
        choices: [IfNotPresent, Always, Never]
        default: IfNotPresent
      nvidia_dcgm_exporter_image_pull_secrets:
        description: Secrets for this image, beside C(nvidia_image_pull_secrets).
        type: list
        elements: str
        default: []
      nvidia_dcgm_exporter_args:
        description: Arguments for the exporter's pod.
        type: list
        elements: str
        default: []
      nvidia_dcgm_exporter_env:
        description: >-
          More environment for the exporter's pod: a mapping, or a list as in a pod. Its values replace the collection's.
        type: raw
        default: []
      nvidia_dcgm_exporter_resources:
        description: The C(requests) and C(limits) of the exporter's pod.
        type: dict
        default: {}
      nvidia_dcgm_exporter_annotations:
        description: Annotations for its DaemonSet and pods.
        type: dict
        default: {}
      nvidia_dcgm_exporter_host_network:
        description: Run the pod in the host's network.
        type: bool
        default: false
      nvidia_dcgm_exporter_host_pid:
        description: Let the pod see the host's processes.
        type: bool
        default: false
      nvidia_dcgm_exporter_pod_labels_enabled:
        description: Put the labels of a GPU's pod on its series.
        type: bool
        default: false
      nvidia_dcgm_exporter_pod_label_allowlist:
        description: Regular expressions for the labels to take. If empty, all.
        type: list
        elements: str
        default: []
      nvidia_dcgm_exporter_pod_uid_enabled:
        description: Put the UID of a GPU's pod on its series.
        type: bool
        default: false
      nvidia_dcgm_exporter_service_type:
        description: The type of its Service.
        type: str
        choices: [ClusterIP, NodePort, LoadBalancer]
        default: ClusterIP
      nvidia_dcgm_exporter_service_internal_traffic_policy:
        description: With C(Local), the Service leads only to the exporter of the same node.
        type: str
        choices: [Cluster, Local]
        default: Cluster
      nvidia_dcgm_exporter_service_monitor_enabled:
        description: Create a ServiceMonitor, where that kind is served.
        type: bool
        default: true
      nvidia_dcgm_exporter_service_monitor_interval:
        description: Seconds between scrapes.
        type: int
        default: 15
      nvidia_dcgm_exporter_service_monitor_scrape_timeout:
        description: Seconds that a scrape may take.
        type: int
        default: 10
      nvidia_dcgm_exporter_service_monitor_honor_labels:
        description: Keep the series' own C(pod) and C(namespace), which name the GPU's user.
        type: bool
        default: false
      nvidia_dcgm_exporter_service_monitor_labels:
        description: Labels by which your Prometheus selects it.
        type: dict
        default: {}
      nvidia_dcgm_exporter_service_monitor_relabelings:
        description: Its relabelings, as Prometheus Operator spells them.
        type: list
        elements: dict
        default: []
