---
# Shared by all scenarios. Each lists its nodes in `lab_nodes`, in its inventory.yml.
prerun: false  # it would install a copy of the collection that hides the checkout
ansible:
  cfg:
    defaults:
      collections_path: ${MOLECULE_PROJECT_DIRECTORY}/collections
      display_skipped_hosts: false
      forks: 10
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/.lab/inventory.yml
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
        - --extra-vars=nvidia_report_dir=${MOLECULE_PROJECT_DIRECTORY}/.lab/reports
  playbooks:
    create: ../common/create.yml
    converge: ../common/site.yml
    side_effect: ../common/site.yml  # molecule skips the step unless this is set, even if the step names a play
    destroy: ../common/destroy.yml
verifier:
  name: testinfra
