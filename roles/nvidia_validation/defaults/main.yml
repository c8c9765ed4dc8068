---
# Described in meta/argument_specs.yml.
nvidia_validation_enabled: true
nvidia_validation_driver_enabled: auto
nvidia_validation_health_enabled: auto
nvidia_validation_fabric_enabled: auto
nvidia_validation_cuda_enabled: auto
nvidia_validation_next_boot_enabled: auto
nvidia_validation_toolkit_enabled: auto
nvidia_validation_dra_enabled: auto
nvidia_validation_workload_enabled: auto
nvidia_validation_metrics_enabled: auto
nvidia_validation_timeout: 600
nvidia_validation_command_timeout: 60
nvidia_validation_repository: nvcr.io/nvidia/k8s
nvidia_validation_image: cuda-sample
nvidia_validation_version: vectoradd-cuda12.5.0-ubuntu22.04
