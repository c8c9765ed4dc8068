---
argument_specs:
  # Not `main`: Ansible's own validation would refuse role parameters, and input that the collection converts.
  settings:
    short_description: Install NVIDIA's container toolkit and turn CDI on
    description: >-
      Installs the toolkit at one locked version, generates the CDI spec, and configures the container runtimes.
    options:
      nvidia_toolkit_enabled:
        description: Whether the toolkit is managed. If false, it and the container runtime are left as they are.
        type: bool
        default: true
      nvidia_toolkit_state:
        description: >-
          C(latest) follows the newest version, and asks the repository on every run. C(absent) takes out what we put
          in.
        type: str
        choices: [present, latest, absent]
        default: present
      nvidia_toolkit_version:
        description: The exact version. C(auto) keeps the installed one; a fresh host gets the newest.
        type: str
        default: auto
      nvidia_toolkit_default_runtime:
        description: >-
          Make C(nvidia) the default runtime. An image can then give itself every GPU, with no request or claim.
        type: bool
        default: false
      nvidia_toolkit_repo_url:
        description: NVIDIA's repository or a mirror. C($format) and C($arch) stand for NVIDIA's directory names.
        type: str
        default: https://nvidia.github.io/libnvidia-container/stable/$format/$arch
      nvidia_toolkit_repo_key:
        description: >-
          The key that signs it, as a URL or a file on the controller. C(auto) takes NVIDIA's C(gpgkey), three
          directories up, and checks its fingerprint.
        type: str
        default: auto
      nvidia_toolkit_adopt:
        description: Take over a toolkit that we did not install. One older than 1.19.1 is upgraded.
        type: bool
        default: false
