---
- name: Stop the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Delete the nodes
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, down]
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
