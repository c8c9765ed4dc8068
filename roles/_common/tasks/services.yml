---
- name: Enable and start services
  ansible.builtin.systemd_service:
    name: "{{ item.name }}"
    enabled: "{{ item.enabled }}"
    state: "{{ item.state | default(omit) }}"
    daemon_reload: "{{ item.daemon_reload }}"
  loop: "{{ _nvidia_steps.service }}"
  loop_control:
    label: "{{ item.name }}"
