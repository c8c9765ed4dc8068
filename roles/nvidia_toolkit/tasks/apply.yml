---
- name: Install files and packages
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: install.yml

- name: Generate the CDI spec, now and at each boot
  ansible.builtin.import_role:
    name: gpufleet.stack._common
    tasks_from: services.yml

# The loop is over names because Ansible prints loop items, and the content may hold passwords.
- name: Configure the container runtimes
  gpufleet.stack.container_runtime:
    name: "{{ item }}"
    content: "{{ _nvidia_steps.runtime[_nvidia_index].content }}"
    replaces: "{{ _nvidia_steps.runtime[_nvidia_index].replaces }}"
  loop: "{{ _nvidia_steps.runtime | map(attribute='name') }}"
  loop_control:
    index_var: _nvidia_index
