---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Prove that the GPU stack works
    description: >-
      Runs every check that is on, records the proof, and lifts the gate taint. It installs nothing.
    options:
      nvidia_validation_enabled:
        description: Whether any check runs.
        type: bool
        default: true
      nvidia_validation_driver_enabled:
        description: The C(driver) check. C(auto) runs it always.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_health_enabled:
        description: The C(health) check. C(auto) runs it always.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_fabric_enabled:
        description: The C(fabric) check. C(auto) runs it if the host has an NVLink fabric.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_cuda_enabled:
        description: The C(cuda) check. C(auto) runs it always.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_next_boot_enabled:
        description: The C(next_boot) check. C(auto) runs it if the driver is installed on the host.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_toolkit_enabled:
        description: The C(toolkit) check. C(auto) runs it if C(nvidia_toolkit) is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_dra_enabled:
        description: The C(dra) check. C(auto) runs it if C(nvidia_dra) is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_workload_enabled:
        description: The C(workload) check. C(auto) runs it if the node has a DRA driver, ours or not.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_metrics_enabled:
        description: The C(metrics) check. C(auto) runs it if C(nvidia_dcgm_exporter) is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_timeout:
        description: Seconds to wait for the cluster checks to hold, image pulls included.
        type: int
        default: 600
      nvidia_validation_command_timeout:
        description: Seconds that C(nvidia-smi), the CUDA kernel on each GPU, and fabric registration may each take.
        type: int
        default: 60
      nvidia_validation_repository:
        description: The registry and path of the test pod's image.
        type: str
        default: nvcr.io/nvidia/k8s
      nvidia_validation_image:
        description: The name of the image.
        type: str
        default: cuda-sample
      nvidia_validation_version:
        description: The tag or digest of the image.
        type: str
        default: vectoradd-cuda12.5.0-ubuntu22.04
