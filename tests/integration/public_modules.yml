---
- name: Use each public module on a converged node
  hosts: gpu_nodes
  gather_facts: false
  module_defaults:
    group/gpufleet.stack.cluster:
      kubeconfig: "{{ nvidia_cluster_kubeconfig }}"
  tasks:
    - name: Survey
      gpufleet.stack.gpu_facts:

    - name: Leave a loaded driver alone
      gpufleet.stack.driver_module:
      register: loaded

    - name: Try to unload it under our pods
      gpufleet.stack.driver_module:
        state: unloaded
      register: held
      failed_when: held.holders is not defined

    - name: Offer containerd a configuration that does not parse
      gpufleet.stack.container_runtime:
        name: containerd
        content: "version = ["
      register: refused
      failed_when: "'nothing was changed' not in refused.msg"

    - name: Offer it one on which its CRI plugin does not start
      gpufleet.stack.container_runtime:
        name: containerd
        content: |
          version = 2
          plugins."io.containerd.grpc.v1.cri".containerd.default_runtime_name = "missing"
      register: restored
      failed_when: "'was restored, and it runs as before' not in restored.msg"

    - name: Check the host
      gpufleet.stack.gpu_validate:
        checks: [driver, health, cuda, toolkit]
      register: host_checks

    - name: Check it through the cluster
      gpufleet.stack.cluster_validate:
        name: "{{ inventory_hostname }}"
        checks: [dra, workload, metrics]
        gpus: "{{ host_checks.gpus }}"
      register: cluster_checks

    - name: Label the Node, twice
      gpufleet.stack.gpu_node:
        name: "{{ inventory_hostname }}"
        labels: {example.com/rack: 7}
      loop: [1, 2]
      register: labelled

    - name: Apply an object, twice
      gpufleet.stack.cluster_objects:
        component: mine
        definitions:
          - {apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {text: "a: 'b'\n🚀"}}
      loop: [1, 2]
      register: applied

    - name: Compare the results
      ansible.builtin.assert:
        that:
          - ansible_facts.gpufleet.gpus | map(attribute='device_id') == ['2330'] * 8
          - ansible_facts.gpufleet.runtimes[0].config is none
          - loaded is not changed and loaded.version == ansible_facts.gpufleet.driver.loaded_version
          - "'default_runtime_name' in restored.msg"
          - cluster_checks.checks.values() | map(attribute='status') == ['pass', 'pass', 'pass']
          - labelled.results | map(attribute='changed') == [true, false]
          - applied.results | map(attribute='changed') == [true, false]
