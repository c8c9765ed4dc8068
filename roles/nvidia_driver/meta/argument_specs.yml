---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Install and load NVIDIA's kernel driver
    description: >-
      Installs the driver as one locked version set, loads it, and starts nvidia-persistenced.
    options:
      nvidia_driver_enabled:
        description: Whether the driver is managed. If false, it is left as it is.
        type: bool
        default: true
      nvidia_driver_state:
        description: C(latest) follows the newest version of the branch, and asks the repository on every run.
        type: str
        choices: [present, latest]
        default: present
      nvidia_driver_branch:
        description: The branch, such as 580. C(auto) keeps the installed one; a fresh host gets 580.
        type: str
        default: auto
      nvidia_driver_version:
        description: >-
          The exact version, which implies its branch. C(auto) keeps the installed one; a fresh host gets the newest.
        type: str
        default: auto
      nvidia_driver_flavor:
        description: >-
          The kernel modules. C(auto) keeps the installed ones; a fresh host gets the open ones if its GPUs allow.
        type: str
        choices: [auto, open, proprietary]
        default: auto
      nvidia_driver_source:
        description: Where the packages come from.
        type: str
        choices: [nvidia, distribution]
        default: nvidia
      nvidia_driver_repo_url:
        description: NVIDIA's repository or a mirror. C($distro) and C($arch) stand for NVIDIA's directory names.
        type: str
        default: https://developer.download.nvidia.com/compute/cuda/repos/$distro/$arch
      nvidia_driver_repo_key:
        description: >-
          The URL of the key that signs it. C(auto) takes NVIDIA's key from the repository and checks its fingerprint.
        type: str
        default: auto
      nvidia_driver_root:
        description: Where someone else's driver is installed, if not at the root.
        type: path
        default: /
      nvidia_driver_adopt:
        description: Take over a packaged driver that we did not install.
        type: bool
        default: false
      nvidia_driver_activate:
        description: >-
          If false, build for the installed kernel but load nothing, check nothing and use no cluster, as when baking
          an image.
        type: bool
        default: true
