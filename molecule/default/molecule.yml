---
# The whole stack on each supported system: check mode, converge, idempotence.
scenario:
  test_sequence:
    - create
    - verify bare
    - check
    - verify checked
    - converge
    - verify converged
    - idempotence
    - verify idempotent
    - destroy
