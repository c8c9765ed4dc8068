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
      nvidia_validation_device_plugin_enabled:
        description: The C(device_plugin) check. C(auto) runs it if C(nvidia_device_plugin) is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_workload_enabled:
        description: The C(workload) check. C(auto) runs it if the node has an allocator, ours or not.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_metrics_enabled:
        description: The C(metrics) check. C(auto) runs it if C(nvidia_dcgm_exporter) is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_dcgm_diag_enabled:
        description: >-
          The C(dcgm_diag) check, which needs DCGM's engine on the host. C(auto) runs it only in a burn-in, which a
          canary gets too under C(nvidia_rollout_burn_in).
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_dcgm_diag_level:
        description: The level of the check C(dcgm_diag), from 1 (seconds) to 4 (over an hour).
        type: int
        default: 1
      nvidia_validation_nccl_enabled:
        description: >-
          The C(nccl) check, which needs NCCL's library on the host. C(auto) runs it only in a burn-in, on a node with
          several GPUs.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_nccl_pairs_enabled:
        description: >-
          The C(nccl_pairs) check, which only C(burn_in) runs. C(auto) leaves it out if the run has no other node of the
          same kind.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_nccl_env:
        description: >-
          The environment of the checks C(nccl) and C(nccl_pairs), such as C(NCCL_IB_HCA) or C(NCCL_SOCKET_IFNAME). With
          C(LD_LIBRARY_PATH) they can use a library of your own. It must hold no secret.
        type: dict
        default: {}
      nvidia_validation_nccl_timeout:
        description: Seconds after which an all-reduce counts as hung.
        type: int
        default: 300
      nvidia_validation_links_enabled:
        description: The C(links) check. C(auto) runs it over SSH, and it only warns. With C(true) its findings fail.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_links_ignored:
        description: >-
          What C(links) leaves out: codes such as C(acs_redirect), adapters such as C(mlx5_3), or ports such as
          C(mlx5_3/1).
        type: list
        elements: str
        default: []
      nvidia_validation_vfio_enabled:
        description: The C(vfio) check. C(auto) runs it on a C(vm-passthrough) node.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_vgpu_enabled:
        description: The C(vgpu) check. C(auto) runs it on a C(vm-vgpu) node.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_sandbox_plugin_enabled:
        description: The C(sandbox_plugin) check. C(auto) runs it where C(nvidia_sandbox_plugin) is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_gds_enabled:
        description: The C(gds) check. C(auto) runs it where C(nvidia_gds) is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_validation_gds_transports:
        description: >-
          The storage for which C(gds) fails unless it has a direct path, by the names of C(gdscheck), such as C(NVMe).
        type: list
        elements: str
        default: []
      nvidia_validation_quarantine:
        description: >-
          Close a node that fails any check but C(next_boot), with the taint C(gpufleet.stack/failed) and with your
          drain tasks. A later run opens it once the checks pass, but C(validate) does not.
        type: bool
        default: false
      nvidia_validation_wait_for_files:
        description: Paths on the host that must exist before the checks start.
        type: list
        elements: str
        default: []
      nvidia_validation_status_dir:
        description: >-
          A directory on the host for a file C(<check>-ready) per check that has passed, such as the GPU Operator's
          C(/run/nvidia/validations).
        type: path
        default: ""
      nvidia_validation_timeout:
        description: >-
          Seconds to wait for someone else's driver, for files, and for the cluster checks to hold, image pulls
          included.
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
        description: The tag or digest of the image. C(auto) is the newest that we know.
        type: str
        default: auto
      nvidia_validation_image_pull_policy:
        description: When the image is pulled.
        type: str
        choices: [IfNotPresent, Always, Never]
        default: IfNotPresent
      nvidia_validation_image_pull_secrets:
        description: Secrets for this image, beside C(nvidia_image_pull_secrets).
        type: list
        elements: str
        default: []
