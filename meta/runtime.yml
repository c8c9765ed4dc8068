---
requires_ansible: ">=2.19.0"
action_groups:
  cluster:
    - cluster_objects
    - cluster_validate
    - gpu_drain
    - gpu_node
