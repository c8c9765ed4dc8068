---
# Described in meta/argument_specs.yml.
nvidia_driver_enabled: true
nvidia_driver_state: present
nvidia_driver_branch: auto
nvidia_driver_version: auto
nvidia_driver_flavor: auto
nvidia_driver_pools: []
nvidia_driver_source: nvidia
nvidia_driver_prebuilt: auto
nvidia_driver_packages: []
nvidia_driver_repo_enabled: true
nvidia_driver_repo_url: https://developer.download.nvidia.com/compute/cuda/repos/$distro/$arch
nvidia_driver_repo_key: auto
nvidia_driver_epel_url: https://dl.fedoraproject.org/pub/epel
nvidia_driver_fabric_manager_enabled: auto
nvidia_driver_imex_enabled: auto
nvidia_driver_persistence_enabled: true
nvidia_driver_peermem_enabled: false
nvidia_driver_module_options: {}
nvidia_driver_module_options_file: /etc/modprobe.d/gpufleet-nvidia.conf
nvidia_driver_services: []
nvidia_driver_root: /
nvidia_driver_adopt: false
nvidia_driver_activate: true
nvidia_driver_gpu_model: auto
