---
- name: Make sure that the next kernel has the driver's module
  gpufleet.stack.gpu_validate:
    checks: [next_boot]
  when: _nvidia_steps.reboot | selectattr('check_module') | length > 0

- name: Reboot, if the plan says so
  ansible.builtin.reboot:
    reboot_timeout: 1800  # GPU servers take long over their self-test
    # SSH answers before the units that set the GPUs up have run. This one exits with 0 once they have.
    test_command: systemctl is-active multi-user.target
  loop: "{{ _nvidia_steps.reboot }}"
