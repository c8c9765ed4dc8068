---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Run NVIDIA's classic device plugin
    description: >-
      Offers each Node's GPUs as nvidia.com/gpu, with MIG, time-slicing or MPS.
    options:
      nvidia_device_plugin_enabled:
        description: Whether the device plugin is managed. A node has it or the DRA driver, never both.
        type: bool
        default: false
      nvidia_device_plugin_state:
        description: C(absent) takes its pod off the Node, and deletes its objects once no Node has one.
        type: str
        choices: [present, absent]
        default: present
      nvidia_device_plugin_repository:
        description: The registry and path of the image.
        type: str
        default: nvcr.io/nvidia
      nvidia_device_plugin_image:
        description: The name of the image.
        type: str
        default: k8s-device-plugin
      nvidia_device_plugin_version:
        description: >-
          The tag or digest of the image. C(auto) keeps the one that the cluster runs; a fresh install gets the newest
          that we know.
        type: str
        default: auto
      nvidia_device_plugin_image_pull_policy:
        description: When the image is pulled.
        type: str
        choices: [IfNotPresent, Always, Never]
        default: IfNotPresent
      nvidia_device_plugin_image_pull_secrets:
        description: Secrets for this image, beside C(nvidia_image_pull_secrets).
        type: list
        elements: str
        default: []
      nvidia_device_plugin_mig_strategy:
        description: >-
          C(single) offers MIG instances as C(nvidia.com/gpu), and needs them all alike. C(mixed) offers each profile
          by name.
        type: str
        choices: [none, single, mixed]
        default: single
      nvidia_device_plugin_sharing:
        description: How several pods share a GPU. MPS also runs its control daemon, and does not work with MIG.
        type: str
        choices: [none, time_slicing, mps]
        default: none
      nvidia_device_plugin_replicas:
        description: With sharing, the pods per GPU.
        type: int
        default: 2
      nvidia_device_plugin_shared_names:
        description: The resources that are shared, such as C(nvidia.com/mig-1g.10gb).
        type: list
        elements: str
        default: ["nvidia.com/gpu"]
      nvidia_device_plugin_rename_shared:
        description: Offer the shared resources with the suffix C(.shared).
        type: bool
        default: false
      nvidia_device_plugin_one_replica_per_pod:
        description: Fail a request for several time slices, which would get no more of the GPU. MPS always does.
        type: bool
        default: false
      nvidia_device_plugin_configs:
        description: >-
          Named configurations, of which a Node gets the one in its label C(nvidia.com/device-plugin.config). Each
          overrides some of C(mig_strategy), C(sharing), C(replicas), C(shared_names), C(rename_shared) and
          C(one_replica_per_pod), as in C({inference: {sharing: time_slicing, replicas: 4}}).
        type: raw
        default: {}
      nvidia_device_plugin_args:
        description: Arguments for the plugin.
        type: list
        elements: str
        default: []
      nvidia_device_plugin_env:
        description: >-
          More environment for the plugin: a mapping, or a list as in a pod. Its values replace the collection's.
        type: raw
        default: []
      nvidia_device_plugin_resources:
        description: The C(requests) and C(limits) of the plugin.
        type: dict
        default: {}
