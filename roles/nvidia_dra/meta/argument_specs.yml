---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Run NVIDIA's DRA driver
    description: >-
      Applies the DRA driver's objects, and labels each Node once its driver works.
    options:
      nvidia_dra_enabled:
        description: Whether the DRA driver is managed. C(auto) means yes, with a cluster.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_dra_state:
        description: The state of the component.
        type: str
        choices: [present]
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
        description: The tag or digest of the image.
        type: str
        default: v0.5.0
      nvidia_dra_compute_domains_enabled:
        description: Also run the plugin and the controller for compute domains (multi-node NVLink).
        type: bool
        default: true
