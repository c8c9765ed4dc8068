---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Split GPUs into MIG instances
    description: >-
      Gives the GPUs a static MIG layout, and brings it back at each boot.
    options:
      nvidia_mig_enabled:
        description: Whether MIG is managed. If false, the GPUs are left as they are.
        type: bool
        default: false
      nvidia_mig_state:
        description: C(absent) turns MIG off on the GPUs that we have split.
        type: str
        choices: [present, absent]
        default: present
      nvidia_mig_layout:
        description: >-
          Counts by profile for every GPU, such as C({"1g.10gb": 7}), or a list of entries with C(gpus) and
          C(profiles).
        type: raw
        default: []
