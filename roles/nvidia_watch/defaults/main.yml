---
# Described in meta/argument_specs.yml.
nvidia_watch_enabled: false
nvidia_watch_state: present
nvidia_watch_interval: 60
nvidia_watch_action: close
nvidia_watch_textfile: ""
