---
ansible_user: admin
ansible_become: true
ansible_pipelining: true

# A named key is trusted as it is. Leave the two keys out if the mirror has NVIDIA's own, where NVIDIA keeps them.
nvidia_driver_repo_url: https://mirror.example.com/cuda/$distro/$arch
nvidia_driver_repo_key: https://mirror.example.com/cuda/key.asc
nvidia_toolkit_repo_url: https://mirror.example.com/toolkit/$format/$arch
nvidia_toolkit_repo_key: https://mirror.example.com/toolkit/key.asc
nvidia_driver_epel_url: https://mirror.example.com/epel  # for RHEL, Rocky and Alma

nvidia_image_registry: registry.example.com
