---
# The loop is over names because Ansible prints loop items, and the files may hold passwords.
- name: Change the container runtimes
  gpufleet.stack.container_runtime:
    name: "{{ item }}"
    files: "{{ _nvidia_runtimes[_nvidia_index].files }}"
    state: "{{ _nvidia_runtimes[_nvidia_index].state }}"
    default_runtime: "{{ _nvidia_runtimes[_nvidia_index].default_runtime }}"
    activate: "{{ _nvidia_runtimes[_nvidia_index].activate }}"
  loop: "{{ _nvidia_runtimes | map(attribute='name') }}"
  loop_control:
    index_var: _nvidia_index
