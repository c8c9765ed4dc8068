---
# Each switch off, on a node of its own. First for the whole run, where no object may appear in the cluster.
scenario:
  test_sequence:
    - create
    - prepare
    - side_effect without_pods.yml
    - verify host_half
    - converge
    - verify mixed
    - destroy
