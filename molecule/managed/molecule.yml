---
# Nodes that come with someone else's stack, as on GKE, and nodes for virtual machines.
scenario:
  test_sequence:
    - create
    - verify bare
    - converge
    - verify converged
    - idempotence
    - verify faults
    - destroy
