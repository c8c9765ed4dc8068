---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Export GPU metrics for Prometheus
    description: Runs dcgm-exporter on each Node, on port 9400.
    options:
      nvidia_dcgm_exporter_enabled:
        description: Whether the exporter is managed. It needs a cluster.
        type: bool
        default: true
      nvidia_dcgm_exporter_state:
        description: The state of the component.
        type: str
        choices: [present]
        default: present
      nvidia_dcgm_exporter_repository:
        description: The registry and path of the image.
        type: str
        default: nvcr.io/nvidia/k8s
      nvidia_dcgm_exporter_image:
        description: The name of the image.
        type: str
        default: dcgm-exporter
      nvidia_dcgm_exporter_version:
        description: The tag or digest of the image.
        type: str
        default: 4.6.0-4.8.3-distroless
