---
# First, so that no file or package changes if a process still holds the driver.
- name: Unload the driver
  gpufleet.stack.driver_module:
    state: unloaded
  when: _nvidia_steps.unload | length > 0

- name: Install files and packages
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: install.yml

- name: Load the driver
  gpufleet.stack.driver_module:
    state: loaded
  when: _nvidia_steps.load | length > 0

- name: Start the driver's services
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: services.yml
