---
- name: Install a new kernel
  ansible.builtin.apt:
    name: linux-image-99.0.0-1-lab
  when: inventory_hostname == 'gpu1'
