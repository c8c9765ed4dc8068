---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Set the GPUs' power limit, clock limits, compute mode and ECC mode
    description: >-
      Checks each setting against what the GPUs allow, sets it, and brings it back at each boot and reload. A setting
      that is empty is left alone, or put back if we had set it.
    options:
      nvidia_tuning_enabled:
        description: Whether tuning is managed. If false, the GPUs are left as they are.
        type: bool
        default: false
      nvidia_tuning_state:
        description: C(absent) puts back what we have set.
        type: str
        choices: [present, absent]
        default: present
      nvidia_tuning_power_limit:
        description: The most that each GPU may draw, in watts, such as C(300); or C(default).
        type: raw
        default: ""
      nvidia_tuning_gpu_clocks:
        description: >-
          The lowest and the highest GPU clock in MHz, such as C(1200,1400) or C(0,1400); one clock to hold; or
          C(default).
        type: raw
        default: ""
      nvidia_tuning_memory_clocks:
        description: The lowest and the highest memory clock, in the same forms. Ampere or newer, but not Hopper.
        type: raw
        default: ""
      nvidia_tuning_compute_mode:
        description: C(exclusive_process), with which a GPU admits one process at a time, or C(default).
        type: raw
        default: ""
      nvidia_tuning_ecc_mode:
        description: C(enabled) or C(disabled). A change takes a reboot.
        type: raw
        default: ""
      nvidia_tuning_gpus:
        description: The GPUs to tune, in the order of nvidia-smi, such as C([0, 1]) or C(0-3).
        type: raw
        default: all
