---
# The login and the cluster's token are credentials in AWX.
ansible_become: true

nvidia_driver_branch: 580
