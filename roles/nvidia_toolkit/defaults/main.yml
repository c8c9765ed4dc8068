---
# Described in meta/argument_specs.yml.
nvidia_toolkit_enabled: true
nvidia_toolkit_state: present
nvidia_toolkit_version: auto
nvidia_toolkit_default_runtime: false
nvidia_toolkit_repo_url: https://nvidia.github.io/libnvidia-container/stable/$format/$arch
nvidia_toolkit_repo_key: auto
nvidia_toolkit_adopt: false
