---
# First, so that no file or package changes if a process still holds the driver.
- name: Unload the driver
  gpufleet.stack.driver_module:
    state: unloaded
    services: "{{ _nvidia_steps.unload | first }}"
  when: _nvidia_steps.unload | length > 0

- name: Install files and packages
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: install.yml

- name: Make sure that each kernel has its module
  gpufleet.stack._build_module:
    version: "{{ _nvidia_steps.build[0].version }}"
    kernels: "{{ _nvidia_steps.build[0].kernels }}"
  when: _nvidia_steps.build | length > 0

- name: Rebuild the initramfs
  ansible.builtin.command:
    argv: "{{ _nvidia_steps.finish | first }}"
  when: _nvidia_steps.finish | length > 0
  changed_when: true

- name: Reboot, if nouveau needs that
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: reboot.yml

- name: Load the driver
  gpufleet.stack.driver_module:
    state: loaded
    modules: "{{ _nvidia_steps.load[0].modules }}"
    services: "{{ _nvidia_steps.load[0].services }}"
    restore: "{{ _nvidia_steps.load[0].restore }}"
  when: _nvidia_steps.load | length > 0

- name: Start the driver's services
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: services.yml
