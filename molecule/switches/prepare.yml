---
- name: Install someone else's driver
  hosts: no-driver
  gather_facts: false
  tasks:
    - name: Trust the repository
      ansible.builtin.get_url:
        url: "{{ nvidia_driver_repo_key }}"
        dest: /etc/apt/trusted.gpg.d/theirs.asc
        mode: "0644"

    - name: Add the repository
      ansible.builtin.copy:
        content: "deb {{ nvidia_driver_repo_url | replace('$distro/$arch', 'debian13/x86_64') }} /\n"
        dest: /etc/apt/sources.list.d/theirs.list
        mode: "0644"

    - name: Install the newest driver, which starts itself
      ansible.builtin.apt:
        name: "{{ item }}"
        update_cache: true
      loop:
        - [linux-headers-*, nvidia-kernel-open-dkms]
        - nvidia-driver-cuda

- name: Turn CDI on by hand
  hosts: no-toolkit
  gather_facts: false
  tasks:
    - name: Configure containerd
      ansible.builtin.copy:
        content: |
          version = 2
          plugins."io.containerd.grpc.v1.cri".enable_cdi = true
        dest: /etc/containerd/config.toml
        mode: "0644"

    - name: Restart containerd
      ansible.builtin.systemd_service:
        name: containerd
        state: restarted
