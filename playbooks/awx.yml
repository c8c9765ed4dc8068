---
- name: Load the project, job templates, workflow and schedules into AWX
  hosts: localhost
  connection: local
  gather_facts: false
  tags: [always]
  vars_files: [vars/awx.yml]
  vars:
    ansible_become: false
    _nvidia_awx_workflow_name: "{{ _nvidia_awx.name }}: {{ _nvidia_awx_workflow.name }}"
    _nvidia_awx_survey:
      name: "{{ item.name }}"
      description: An unanswered question leaves the inventory's value in force.
      spec: "{{ item.questions | map('extract', _nvidia_awx_questions) | flatten(1) }}"
  tasks:
    - name: Read the settings
      gpufleet.stack._settings:
        run: awx

    - name: Check the settings
      gpufleet.stack._stage:
        name: awx
      register: _nvidia_awx

    - name: Load the project
      awx.awx.project:
        name: "{{ _nvidia_awx.name }}"
        organization: "{{ _nvidia_awx.organization }}"
        scm_type: git
        scm_url: "{{ _nvidia_awx.scm_url }}"
        scm_branch: "{{ _nvidia_awx.scm_branch }}"
        credential: "{{ _nvidia_awx.scm_credential or omit }}"
        default_environment: "{{ _nvidia_awx.execution_environment or omit }}"
      register: _nvidia_awx_project

    - name: End a check here if the project is new, since all else refers to it
      ansible.builtin.meta: end_play
      when: _nvidia_awx_project.id is undefined

    - name: Load the inventory's source
      awx.awx.inventory_source:
        name: "{{ _nvidia_awx.name }}"
        organization: "{{ _nvidia_awx.organization }}"
        inventory: "{{ _nvidia_awx.inventory }}"
        source: scm
        source_project: "{{ _nvidia_awx.name }}"
        source_path: "{{ _nvidia_awx.inventory_source }}"
        credential: "{{ _nvidia_awx.cluster_credential or omit }}"
        execution_environment: "{{ _nvidia_awx.execution_environment or omit }}"
        update_on_launch: true
        overwrite: true  # a Node that is gone leaves the inventory
        overwrite_vars: true
      when: _nvidia_awx.inventory_source is truthy

    - name: Load the job templates
      awx.awx.job_template:
        name: "{{ _nvidia_awx.name }}: {{ item.name }}"
        description: "{{ item.description }}"
        organization: "{{ _nvidia_awx.organization }}"
        project: "{{ _nvidia_awx.name }}"
        playbook: "{{ item.playbook }}"
        inventory: "{{ _nvidia_awx.inventory }}"
        credentials: "{{ _nvidia_awx.credentials or omit }}"
        extra_vars: "{{ _nvidia_awx.extra_vars }}"
        job_slice_count: "{{ 1 if item.is_of_the_fleet | default(false) else _nvidia_awx.job_slices }}"
        ask_limit_on_launch: true
        ask_job_type_on_launch: true
        ask_diff_mode_on_launch: true
        survey_enabled: "{{ item.questions | length > 0 }}"
        survey_spec: "{{ _nvidia_awx_survey if item.questions else omit }}"  # AWX takes no empty survey
      loop: "{{ _nvidia_awx_templates }}"
      loop_control:
        label: "{{ item.name }}"
      register: _nvidia_awx_loaded_templates

    - name: Load the workflow
      awx.awx.workflow_job_template:
        name: "{{ _nvidia_awx_workflow_name }}"
        description: "{{ item.description }}"
        organization: "{{ _nvidia_awx.organization }}"
        ask_limit_on_launch: true
        survey_enabled: true
        survey_spec: "{{ _nvidia_awx_survey }}"
      vars:
        item: "{{ _nvidia_awx_workflow }}"
      register: _nvidia_awx_loaded_workflow

    - name: End a check here if one of them is new, since the nodes and the schedules refer to them
      ansible.builtin.meta: end_play
      when: >-
        (_nvidia_awx_loaded_templates.results + [_nvidia_awx_loaded_workflow]) | selectattr('id', 'undefined') is truthy

    - name: Load the workflow's nodes
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ _nvidia_awx_workflow_name }}"
        organization: "{{ _nvidia_awx.organization }}"
        lookup_organization: "{{ _nvidia_awx.organization }}"
        identifier: "{{ item.identifier }}"
        unified_job_template: "{{ _nvidia_awx.name ~ ': ' ~ item.template if 'template' in item else omit }}"
        approval_node: "{{ item.approval | default(omit) }}"
      loop: "{{ _nvidia_awx_workflow.nodes }}"
      loop_control:
        label: "{{ item.identifier }}"

    # Apart, because the module would try to link an approval's template as well as its node.
    - name: Link the workflow's nodes
      awx.awx.workflow_job_template_node:
        workflow_job_template: "{{ _nvidia_awx_workflow_name }}"
        organization: "{{ _nvidia_awx.organization }}"
        identifier: "{{ item.identifier }}"
        always_nodes: "{{ item.always_nodes | default([]) }}"
        success_nodes: "{{ item.success_nodes | default([]) }}"
      when: "'always_nodes' in item or 'success_nodes' in item"
      loop: "{{ _nvidia_awx_workflow.nodes }}"
      loop_control:
        label: "{{ item.identifier }}"

    - name: Load the schedules
      awx.awx.schedule:
        name: "{{ _nvidia_awx.name }}: {{ item.template }}"
        organization: "{{ _nvidia_awx.organization }}"
        unified_job_template: "{{ _nvidia_awx.name }}: {{ item.template }}"
        rrule: "{{ item.rule }}"
        enabled: "{{ item.enabled }}"
      loop: "{{ _nvidia_awx_schedules }}"
      loop_control:
        label: "{{ item.template }}"
