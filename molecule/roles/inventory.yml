---
all:
  vars:
    lab_nodes: [gpu1]
