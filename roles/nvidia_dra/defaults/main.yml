---
# Described in meta/argument_specs.yml.
nvidia_dra_enabled: auto
nvidia_dra_state: present
nvidia_dra_repository: nvcr.io/nvidia
nvidia_dra_image: dra-driver-nvidia-gpu
nvidia_dra_version: v0.5.0
nvidia_dra_compute_domains_enabled: true
