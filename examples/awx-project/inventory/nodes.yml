---
plugin: gpufleet.stack.nodes
label_selector: example.com/gpu-pool  # a label that new Nodes come with
keyed_groups:
  - key: kubernetes_labels['example.com/gpu-pool']
    prefix: pool
