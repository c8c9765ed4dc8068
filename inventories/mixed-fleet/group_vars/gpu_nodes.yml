---
ansible_user: admin
ansible_become: true
ansible_pipelining: true

nvidia_driver_pools:
  - name: volta
    node_selector:
      nvidia.com/gpu.family: volta
    branch: 580
  - name: canary
    node_selector:
      example.com/ring: canary
      nvidia.com/gpu.family: hopper
    branch: 620
  - name: rest
    default: true
    branch: 595
