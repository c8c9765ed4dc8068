---
# Only the awx playbook needs another collection. This one is found through the links in ansible_collections.
collections:
  - name: awx.awx
    version: ">=24.6.1"
