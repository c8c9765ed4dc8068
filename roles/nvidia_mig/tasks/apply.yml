---
- name: Bring the GPUs to their layout
  ansible.builtin.import_tasks: layout.yml
  vars:
    _nvidia_layouts: "{{ _nvidia_steps.mig }}"

- name: Write the unit that brings the layout back at boot
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: install.yml

- name: Enable that unit
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: services.yml

- name: Reboot, if the mode is pending
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: reboot.yml

- name: Make sure of the layout after the reboot
  ansible.builtin.import_tasks: layout.yml
  vars:
    _nvidia_layouts: "{{ _nvidia_steps.mig_after_reboot }}"
