---
# Each role alone in a user's play, one after the other on a bare node.
scenario:
  test_sequence:
    - create
    - side_effect driver/play.yml
    - verify driver
    - side_effect toolkit/play.yml
    - verify toolkit
    - side_effect dra/play.yml
    - verify dra
    - side_effect dcgm/play.yml
    - verify dcgm
    - side_effect exporter/play.yml
    - verify exporter
    - side_effect validation/play.yml
    - verify validation
    - destroy
