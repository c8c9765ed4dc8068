---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Run a standalone DCGM host engine
    description: >-
      Runs nv-hostengine on each Node, behind a node-local Service.
    options:
      nvidia_dcgm_enabled:
        description: >-
          Whether standalone DCGM is managed. It needs a cluster. The exporters use it once all of their nodes have
          it.
        type: bool
        default: false
      nvidia_dcgm_state:
        description: The state of the component.
        type: str
        choices: [present]
        default: present
      nvidia_dcgm_repository:
        description: The registry and path of the image.
        type: str
        default: nvcr.io/nvidia/cloud-native
      nvidia_dcgm_image:
        description: The name of the image.
        type: str
        default: dcgm
      nvidia_dcgm_version:
        description: The tag or digest of the image.
        type: str
        default: 4.6.0-1-ubuntu24.04
