---
# Each container runtime: a start that fails, then configuring, a second run, and removal.
scenario:
  test_sequence:
    - create
    - verify bad_start
    - converge
    - verify configured
    - idempotence
    - verify idempotent
    - side_effect removed/play.yml
    - verify removed
    - destroy
