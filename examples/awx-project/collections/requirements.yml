---
# AWX installs this at each project sync, but only if the organization has a Galaxy credential.
collections:
  - name: https://example.com/gpufleet/stack.git
    type: git
    version: main  # better a tag or a commit
