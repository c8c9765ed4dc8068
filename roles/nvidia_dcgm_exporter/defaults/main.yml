---
# Described in meta/argument_specs.yml.
nvidia_dcgm_exporter_enabled: true
nvidia_dcgm_exporter_state: present
nvidia_dcgm_exporter_package_version: auto
nvidia_dcgm_exporter_adopt: false
nvidia_dcgm_exporter_address: ":9400"
nvidia_dcgm_exporter_counters: ""
nvidia_dcgm_exporter_job_mapping_enabled: false
nvidia_dcgm_exporter_job_mapping_directory: /var/lib/dcgm-exporter/job-mapping
nvidia_dcgm_exporter_repository: nvcr.io/nvidia/k8s
nvidia_dcgm_exporter_image: dcgm-exporter
nvidia_dcgm_exporter_version: 4.6.0-4.8.3-distroless
