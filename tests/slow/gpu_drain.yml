---
- name: Drain with the public module
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Drain
      gpufleet.stack.gpu_drain:
        name: "{{ inventory_hostname }}"
        kubeconfig: "{{ nvidia_cluster_kubeconfig }}"
        evict_unmanaged: "{{ unmanaged }}"
        timeout: 5
