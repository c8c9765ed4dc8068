---
- name: Prove the host while it is closed, and open it
  gpufleet.stack._stage:
    name: settle
  register: _nvidia_verdict

- name: Undo the roles' steps
  ansible.builtin.include_tasks: role.yml
  loop: "{{ _nvidia_verdict.undo }}"
  loop_control:
    loop_var: _nvidia_role

- name: Run your resume tasks
  ansible.builtin.include_tasks: hook.yml
  vars:
    _nvidia_hook: "{{ _nvidia_verdict.resume_tasks }}"
  when: _nvidia_verdict.resume_tasks | length > 0

- name: Give the slot back
  gpufleet.stack._stage:
    name: release
  when: _nvidia_verdict.releases

- name: Prove what was rolled back
  ansible.builtin.include_tasks: settle.yml
  when: _nvidia_verdict.undo | length > 0
