---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start bare nodes
      ansible.builtin.command:
        argv: "{{ [ansible_playbook_python, '-m', 'lab', 'up'] + lab_nodes }}"
        chdir: "{{ lookup('ansible.builtin.env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
