---
# Described in meta/argument_specs.yml.
nvidia_tuning_enabled: false
nvidia_tuning_state: present
nvidia_tuning_power_limit: ""
nvidia_tuning_gpu_clocks: ""
nvidia_tuning_memory_clocks: ""
nvidia_tuning_compute_mode: ""
nvidia_tuning_ecc_mode: ""
nvidia_tuning_gpus: all
