---
- name: Survey with the public module
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Survey
      gpufleet.stack.gpu_facts:

    - name: Save the survey
      ansible.builtin.copy:
        content: "{{ ansible_facts.gpufleet | to_json }}"
        dest: "{{ output }}"
        mode: "0600"
      delegate_to: localhost
