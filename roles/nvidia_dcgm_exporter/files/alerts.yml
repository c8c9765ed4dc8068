---
# Prometheus rules over dcgm-exporter's default counters, under their names up to 4.8 and those from 4.9.0 on.
# MIG repeats a GPU's series for each instance, and their labels change with the pod that has the GPU. So each rule
# reduces them to one per GPU, and none uses increase(), which loses what happens across a change of labels.
groups:
  - name: nvidia-gpu
    rules:
      # The gauge holds only the last Xid, and a harmless one often follows a fatal one: hence the window.
      - alert: GpuFatalXid
        expr: >-
          group by (hostname, gpu, UUID, err_code) (last_over_time(
          {__name__=~"DCGM_FI_DEV_XID_ERRORS|DCGM_FI_DEV_XID_ERROR",
          err_code=~"46|48|54|62|64|74|78|79|95|109|110|119|120|136|140|142|143|151|155|156|158|159"}[1h]))
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }}: fatal Xid {{ $labels.err_code }}"
          description: >-
            Drain the node. Xids 54, 78 and 142 need a person; for the others, reboot. If the Xid comes back, have the
            hardware inspected.

      - alert: GpuRowRemapFailed
        expr: max by (hostname, gpu, UUID) (DCGM_FI_DEV_ROW_REMAP_FAILURE or DCGM_FI_DEV_ROW_REMAP_FAILED) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }}: row remapping failed"
          description: Take the node out of service and have the GPU replaced.

      - alert: GpuNewUncorrectableRows
        expr: >-
          max by (hostname, gpu, UUID) (
          DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS or DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL)
          - min by (hostname, gpu, UUID) (min_over_time(DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS[1h])
          or min_over_time(DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }}: {{ $value }} new uncorrectable row(s) in an hour"
          description: A remap takes effect at the next reset. Drain the node, then reset the GPU or reboot.

      - alert: GpuHot
        expr: max by (hostname, gpu, UUID) (DCGM_FI_DEV_GPU_TEMP or DCGM_FI_DEV_GPU_TEMP_CELSIUS) > 85
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }}: the chip is at {{ $value }} C"
          description: Check the node's cooling. nvidia-smi -q -d TEMPERATURE shows this model's limits.

      - alert: GpuMemoryHot
        expr: max by (hostname, gpu, UUID) (DCGM_FI_DEV_MEMORY_TEMP or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS) > 95
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }}: the memory is at {{ $value }} C"
          description: Check the node's cooling. nvidia-smi -q -d TEMPERATURE shows this model's limits.

      - alert: GpuPcieReplays
        expr: >-
          max by (hostname, gpu, UUID) (DCGM_FI_DEV_PCIE_REPLAY_COUNTER or DCGM_FI_DEV_PCIE_REPLAY_TOTAL)
          - min by (hostname, gpu, UUID) (min_over_time(DCGM_FI_DEV_PCIE_REPLAY_COUNTER[15m])
          or min_over_time(DCGM_FI_DEV_PCIE_REPLAY_TOTAL[15m])) > 120
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.hostname }} GPU {{ $labels.gpu }}: the PCIe link keeps resending packets"
          description: Check the slot and the riser, and reseat the card.

      # Only while the exporter answers, so that a node that is down or retired does not raise one alert per GPU.
      # The first half covers a node's only GPU, and the second an exporter that came back at another address.
      - alert: GpuVanished
        expr: >-
          group by (hostname, UUID) (
          ((last_over_time(DCGM_FI_DEV_GPU_TEMP[6h]) or last_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS[6h]))
          and on (job, instance) up == 1)
          or ((last_over_time(DCGM_FI_DEV_GPU_TEMP[6h]) or last_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS[6h]))
          and on (hostname) (DCGM_FI_DEV_GPU_TEMP or DCGM_FI_DEV_GPU_TEMP_CELSIUS))
          ) unless on (UUID) (DCGM_FI_DEV_GPU_TEMP or DCGM_FI_DEV_GPU_TEMP_CELSIUS)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.hostname }}: {{ $labels.UUID }} no longer reports"
          description: Run gpufleet.stack.validate on the node. The GPU may have fallen off the bus.

      # Scraping by annotation gives the job a generic name, so a target also counts by what it used to serve.
      - alert: GpuExporterDown
        expr: >-
          up{job=~".*dcgm-exporter.*"} == 0
          or (up == 0 and on (job, instance)
          (last_over_time(DCGM_FI_DEV_GPU_TEMP[6h]) or last_over_time(DCGM_FI_DEV_GPU_TEMP_CELSIUS[6h])))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "dcgm-exporter at {{ $labels.instance }} does not answer"
          description: No other GPU alert can start for this node. Read the exporter's log.
