---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Run NVIDIA's DRA driver
    description: >-
      Applies the DRA driver's objects, and labels each Node once its driver works.
    options:
      nvidia_dra_enabled:
        description: >-
          Whether the DRA driver is managed. C(auto) means yes with a cluster, unless the device plugin is on.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_dra_state:
        description: C(absent) takes its pod off the Node, and deletes its objects once no Node has one.
        type: str
        choices: [present, absent]
        default: present
      nvidia_dra_repository:
        description: The registry and path of the image.
        type: str
        default: nvcr.io/nvidia
      nvidia_dra_image:
        description: The name of the image.
        type: str
        default: dra-driver-nvidia-gpu
      nvidia_dra_version:
        description: >-
          The tag or digest of the image. C(auto) keeps the one that the cluster runs; a fresh install gets the newest
          that we know.
        type: str
        default: auto
      nvidia_dra_image_pull_policy:
        description: When the image is pulled.
        type: str
        choices: [IfNotPresent, Always, Never]
        default: IfNotPresent
      nvidia_dra_image_pull_secrets:
        description: Secrets for this image, beside C(nvidia_image_pull_secrets).
        type: list
        elements: str
        default: []
      nvidia_dra_compute_domains_enabled:
        description: Also run the plugin and the controller for compute domains (multi-node NVLink).
        type: bool
        default: true
      nvidia_dra_feature_gates:
        description: Feature gates by name, each true or false. Combinations that the driver refuses are refused here.
        type: dict
        default: {}
      nvidia_dra_extended_resource_name:
        description: >-
          Lets pods ask for GPUs by this name, such as C(nvidia.com/gpu). It needs Kubernetes 1.36, or the gate
          DRAExtendedResource on 1.34 and 1.35.
        type: str
        default: ""
      nvidia_dra_admission_policy_enabled:
        description: Keep each plugin to its own node's ResourceSlices.
        type: bool
        default: true
      nvidia_dra_imex_mode:
        description: >-
          Who runs IMEX for compute domains: the DRA driver's pods, or a service of the host that you configure.
        type: str
        choices: [driver_managed, host_managed]
        default: driver_managed
      nvidia_dra_gpus_env:
        description: >-
          More environment for the GPU plugin: a mapping, or a list as in a pod. Its values replace the collection's.
          C(FEATURE_GATES), C(IMEX_MODE) and C(HEALTHCHECK_PORT) are refused, since they have settings of their own.
        type: raw
        default: []
      nvidia_dra_gpus_resources:
        description: The C(requests) and C(limits) of the GPU plugin.
        type: dict
        default: {}
      nvidia_dra_gpus_healthcheck_port:
        description: The GPU plugin's health port. A negative one turns its probes off.
        type: int
        default: 51516
      nvidia_dra_compute_domains_env:
        description: >-
          More environment for the compute-domain plugin: a mapping, or a list as in a pod. Its values replace the
          collection's. C(FEATURE_GATES), C(IMEX_MODE) and C(HEALTHCHECK_PORT) are refused, since they have settings of
          their own.
        type: raw
        default: []
      nvidia_dra_compute_domains_resources:
        description: The C(requests) and C(limits) of the compute-domain plugin.
        type: dict
        default: {}
      nvidia_dra_compute_domains_healthcheck_port:
        description: The compute-domain plugin's health port. A negative one turns its probes off.
        type: int
        default: 51515
      nvidia_dra_controller_env:
        description: >-
          More environment for the compute-domain controller: a mapping, or a list as in a pod. Its values replace the
          collection's. C(FEATURE_GATES), C(IMEX_MODE) and C(HEALTHCHECK_PORT) are refused, since they have settings of
          their own.
        type: raw
        default: []
      nvidia_dra_controller_resources:
        description: The C(requests) and C(limits) of the compute-domain controller.
        type: dict
        default: {}
