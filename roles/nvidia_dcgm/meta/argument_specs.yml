---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Run a standalone DCGM host engine
    description: >-
      Runs nv-hostengine, as a pod behind a node-local Service or as a service of the host.
    options:
      nvidia_dcgm_enabled:
        description: >-
          Whether the standalone engine is managed. In a cluster, the exporters use it once all of their nodes have
          it. On a host it takes over, or replaces, the DCGM that is there.
        type: bool
        default: false
      nvidia_dcgm_state:
        description: For packages, C(latest) follows the newest version, and asks the repository on every run.
        type: str
        choices: [present, latest, absent]
        default: present
      nvidia_dcgm_mode:
        description: >-
          Whether the engine and the exporter are pods or packages. C(auto) means pods with a cluster. With
          C(engine_on_host) the engine is packages, as the check C(dcgm_diag) needs, and the exporter is a pod.
        type: str
        choices: [auto, cluster, host, engine_on_host]
        default: auto
      nvidia_dcgm_gpu_access:
        description: >-
          How the pods of the engine and the exporter get the GPUs on a Node with our DRA driver. C(auto) is an
          admin-access claim where the feature gates allow one. C(runtime) is the C(nvidia) runtime, or
          C(nvidia_driver_root); with it the exporter serves no second series for the GPU that it claims.
        type: str
        choices: [auto, runtime]
        default: auto
      nvidia_dcgm_package_version:
        description: >-
          The exact version on a host, from the driver's repository. C(auto) keeps the installed one; a fresh host
          gets the newest.
        type: str
        default: auto
      nvidia_dcgm_repository:
        description: The registry and path of the image.
        type: str
        default: nvcr.io/nvidia/cloud-native
      nvidia_dcgm_image:
        description: The name of the image.
        type: str
        default: dcgm
      nvidia_dcgm_version:
        description: >-
          The tag or digest of the image. C(auto) keeps the one that the cluster runs; a fresh install gets the newest
          that we know.
        type: str
        default: auto
      nvidia_dcgm_image_pull_policy:
        description: When the image is pulled.
        type: str
        choices: [IfNotPresent, Always, Never]
        default: IfNotPresent
      nvidia_dcgm_image_pull_secrets:
        description: Secrets for this image, beside C(nvidia_image_pull_secrets).
        type: list
        elements: str
        default: []
      nvidia_dcgm_args:
        description: Arguments for the engine's pod.
        type: list
        elements: str
        default: []
      nvidia_dcgm_env:
        description: >-
          More environment for the engine's pod: a mapping, or a list as in a pod. Its values replace the collection's.
        type: raw
        default: []
      nvidia_dcgm_resources:
        description: The C(requests) and C(limits) of the engine's pod.
        type: dict
        default: {}
      nvidia_dcgm_host_network:
        description: Run the pod in the host's network, where port 5555 is open to all who reach the host.
        type: bool
        default: false
