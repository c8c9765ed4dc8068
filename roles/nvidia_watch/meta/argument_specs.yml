---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Have each node check itself
    description: >-
      Has each node check its own GPUs at boot and on a timer, and close itself for an unmistakable fault.
    options:
      nvidia_watch_enabled:
        description: Whether the watch is managed. If false, one that is installed goes on as it is.
        type: bool
        default: false
      nvidia_watch_state:
        description: C(absent) removes the watch. A node that it has closed stays so until C(site) or C(repair) proves it.
        type: str
        choices: [present, absent]
        default: present
      nvidia_watch_interval:
        description: The seconds from one round of checks to the next, from 5 to 86400.
        type: int
        default: 60
      nvidia_watch_action:
        description: C(close) cordons the Node or drains the Slurm node, and evicts nothing. C(report) only tells.
        type: str
        choices: [close, report]
        default: close
      nvidia_watch_textfile:
        description: A file on the host, ending in C(.prom), for the textfile collector of Prometheus' node exporter.
        type: str
        default: ""
