---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Install NCCL's library on the host
    description: >-
      Installs libnccl from the driver's repository, built for the driver's CUDA version. The checks C(nccl) and
      C(nccl_pairs) call it.
    options:
      nvidia_nccl_enabled:
        description: Whether the library is managed. It takes over, or replaces, the package that is there.
        type: bool
        default: false
      nvidia_nccl_state:
        description: C(latest) follows the newest version, and asks the repository on every run.
        type: str
        choices: [present, latest, absent]
        default: present
      nvidia_nccl_version:
        description: The exact version. C(auto) keeps the installed one; a fresh host gets the newest.
        type: str
        default: auto
