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
        description: >-
          C(latest) follows the newest version of the branch, and asks the repository on every run. C(absent) removes
          a driver that we installed or adopted, and takes our pods off the Node.
        type: str
        choices: [present, latest, absent]
        default: present
      nvidia_driver_branch:
        description: >-
          The branch, such as 580. C(auto) keeps the installed one; a fresh host gets the first of 580, 620 and 595
          that its repository has whole and its GPUs allow.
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
      nvidia_driver_pools:
        description: >-
          Drivers for groups of nodes. Each pool has a C(name), a C(node_selector) or C(default), and this role's
          variables without the prefix C(nvidia_driver_), which win over the host's. A pool cannot set C(enabled),
          C(pools), C(root), C(activate), C(gpu_model), C(vgpu_package), C(license_token) or C(license_type).
        type: list
        elements: dict
        default: []
      nvidia_driver_source:
        description: Where the packages come from.
        type: str
        choices: [nvidia, distribution]
        default: nvidia
      nvidia_driver_prebuilt:
        description: >-
          Take signed modules in place of DKMS: SUSE's, or with C(distribution) on Ubuntu Canonical's. C(auto) does so
          where Secure Boot would reject a DKMS build.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_driver_packages:
        description: The packages of the version set, in place of the built-in list. C({b}) stands for the branch.
        type: list
        elements: str
        default: []
      nvidia_driver_repo_enabled:
        description: Whether package sources are added. If false, the host's own must have the driver.
        type: bool
        default: true
      nvidia_driver_repo_url:
        description: NVIDIA's repository or a mirror. C($distro) and C($arch) stand for NVIDIA's directory names.
        type: str
        default: https://developer.download.nvidia.com/compute/cuda/repos/$distro/$arch
      nvidia_driver_repo_key:
        description: >-
          The key that signs it, as a URL or a file on the controller. C(auto) takes NVIDIA's key from the repository
          and checks its fingerprint.
        type: str
        default: auto
      nvidia_driver_epel_url:
        description: >-
          EPEL or a mirror, from which RHEL, Rocky and Alma get C(dkms) and nothing else. Not used if the host has
          EPEL or C(dkms) already, or with C(none).
        type: str
        default: https://dl.fedoraproject.org/pub/epel
      nvidia_driver_fabric_manager_enabled:
        description: Install and run Fabric Manager. C(auto) does so on NVSwitch and NVLink 5 boards.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_driver_imex_enabled:
        description: Install IMEX. C(auto) does so on GB200 and GB300, and on switch boards with DRA compute domains.
        type: str
        choices: [auto, "true", "false"]
        default: auto
      nvidia_driver_persistence_enabled:
        description: Run nvidia-persistenced, with persistence mode on. If false, it is stopped and disabled.
        type: bool
        default: true
      nvidia_driver_peermem_enabled:
        description: Load nvidia-peermem. MLNX_OFED or DOCA must be installed before the driver.
        type: bool
        default: false
      nvidia_driver_module_options:
        description: >-
          Options of the nvidia module, by name, or of another as in C(nvidia_uvm.uvm_disable_hmm). A change needs a
          reload.
        type: dict
        default: {}
      nvidia_driver_module_options_file:
        description: Where the module options are written.
        type: path
        default: /etc/modprobe.d/gpufleet-nvidia.conf
      nvidia_driver_services:
        description: >-
          Systemd units of yours that hold the driver, such as a monitoring agent, and may be stopped around a reload.
        type: list
        elements: str
        default: []
      nvidia_driver_root:
        description: Where someone else's driver is installed, if not at the root.
        type: path
        default: /
      nvidia_driver_adopt:
        description: >-
          Take over a driver that we did not install. Packages stay as they are; a runfile install is replaced.
        type: bool
        default: false
      nvidia_driver_activate:
        description: >-
          If false, build for the installed kernel but load nothing, check nothing and use no cluster, as when baking
          an image.
        type: bool
        default: true
      nvidia_driver_gpu_model:
        description: The GPU that an image is baked for, where the builder has none or another.
        type: str
        choices:
          - auto
          - p40
          - v100-16gb
          - v100
          - t4
          - a100-40gb
          - a100
          - a100-pcie
          - a10
          - a10g
          - h100
          - h100-pcie
          - h200
          - gh200
          - gh200-144gb
          - l40s
          - l4
          - b200
          - gb200
          - rtx-pro-6000
          - b300
          - gb300
        default: auto
      nvidia_driver_vgpu_package:
        description: >-
          For a guest with a vGPU: the guest driver's C(.deb), C(.rpm) or C(.run) file on the controller, under NVIDIA's
          own name. It takes the place of the repository, the version and the flavour.
        type: path
        default: ""
      nvidia_driver_license_token:
        description: >-
          For a guest with a vGPU: the text of its client configuration token. It is a secret, so keep it in a vault.
        type: str
        default: ""
      nvidia_driver_license_type:
        description: The licence that such a guest asks for. C(vgpu) lets the vGPU's type decide.
        type: str
        choices: [vgpu, workstation, compute]
        default: vgpu
