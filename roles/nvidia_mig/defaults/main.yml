---
# Described in meta/argument_specs.yml.
nvidia_mig_enabled: false
nvidia_mig_state: present
nvidia_mig_layout: []
