---
- name: Run site with every role that has pods off
  ansible.builtin.import_playbook: gpufleet.stack.site
  vars:
    nvidia_dra_enabled: false
    nvidia_dcgm_enabled: false
    nvidia_dcgm_exporter_enabled: false
