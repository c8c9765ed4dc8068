---
# The login and the cluster's token are credentials in AWX.
ansible_become: true
