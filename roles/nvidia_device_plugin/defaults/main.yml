---
# Described in meta/argument_specs.yml.
nvidia_device_plugin_enabled: false
nvidia_device_plugin_state: present
nvidia_device_plugin_repository: nvcr.io/nvidia
nvidia_device_plugin_image: k8s-device-plugin
nvidia_device_plugin_version: auto
nvidia_device_plugin_image_pull_policy: IfNotPresent
nvidia_device_plugin_image_pull_secrets: []
nvidia_device_plugin_mig_strategy: single
nvidia_device_plugin_sharing: none
nvidia_device_plugin_replicas: 2
nvidia_device_plugin_shared_names: ["nvidia.com/gpu"]
nvidia_device_plugin_rename_shared: false
nvidia_device_plugin_one_replica_per_pod: false
nvidia_device_plugin_configs: {}
nvidia_device_plugin_args: []
nvidia_device_plugin_env: []
nvidia_device_plugin_resources: {}
