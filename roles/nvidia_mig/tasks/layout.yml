---
- name: Record the GPUs whose mode we turn on
  gpufleet.stack._write_files:
    files: "{{ _nvidia_layouts[0].files_first }}"
  when: _nvidia_layouts | length > 0 and _nvidia_layouts[0].files_first | length > 0

- name: Set the MIG layout
  gpufleet.stack.mig_layout:
    layout: "{{ _nvidia_layouts[0].layout }}"
    services: "{{ _nvidia_layouts[0].services }}"
    driver_root: "{{ _nvidia_layouts[0].driver_root }}"
  when: _nvidia_layouts | length > 0
