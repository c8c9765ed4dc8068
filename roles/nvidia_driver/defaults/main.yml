---
# Described in meta/argument_specs.yml.
nvidia_driver_enabled: true
nvidia_driver_state: present
nvidia_driver_branch: auto
nvidia_driver_version: auto
nvidia_driver_flavor: auto
nvidia_driver_source: nvidia
nvidia_driver_repo_url: https://developer.download.nvidia.com/compute/cuda/repos/$distro/$arch
nvidia_driver_repo_key: auto
nvidia_driver_root: /
nvidia_driver_adopt: false
nvidia_driver_activate: true
