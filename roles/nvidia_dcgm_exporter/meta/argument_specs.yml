---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Export GPU metrics for Prometheus
    description: Runs dcgm-exporter on each Node, on port 9400.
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
      nvidia_dcgm_exporter_job_mapping_enabled:
        description: Label series with the HPC jobs that your scheduler notes in a directory.
        type: bool
        default: false
      nvidia_dcgm_exporter_job_mapping_directory:
        description: That directory, on the hosts.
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
        description: The tag or digest of the image.
        type: str
        default: 4.6.0-4.8.3-distroless
