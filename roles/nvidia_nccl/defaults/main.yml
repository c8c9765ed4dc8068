---
# Described in meta/argument_specs.yml.
nvidia_nccl_enabled: false
nvidia_nccl_state: present
nvidia_nccl_version: auto
