---
# A role that is used alone may have a `when`, which run_once would judge by the first host only.
# There every host enters the stages that concern them all, and the action lets one of them do the work.
_nvidia_in_playbook: "{{ _nvidia_run | default('site') is not match('nvidia_') }}"
