"""nvidia-smi: -q -x, -L, --version and -pm."""

import signal
import sys
from pathlib import Path

from lab.node import kernel, machine

GPU_XML = """\
<gpu id="0000{address}">
<product_name>{gpu.model.product}</product_name>
<product_architecture>{gpu.model.architecture}</product_architecture>
<persistence_mode>{persistence}</persistence_mode>
<mig_mode><current_mig>Disabled</current_mig><pending_mig>Disabled</pending_mig></mig_mode>
<uuid>{gpu.uuid}</uuid>
<minor_number>{gpu.minor}</minor_number>
<gpu_recovery_action>None</gpu_recovery_action>
<pci><pci_bus_id>0000{address}</pci_bus_id></pci>
<clocks_event_reasons>
<clocks_event_reason_gpu_idle>Active</clocks_event_reason_gpu_idle>
<clocks_event_reason_hw_slowdown>Not Active</clocks_event_reason_hw_slowdown>
<clocks_event_reason_hw_thermal_slowdown>Not Active</clocks_event_reason_hw_thermal_slowdown>
<clocks_event_reason_hw_power_brake_slowdown>Not Active</clocks_event_reason_hw_power_brake_slowdown>
<clocks_event_reason_sw_thermal_slowdown>Not Active</clocks_event_reason_sw_thermal_slowdown>
</clocks_event_reasons>
<fb_memory_usage><total>{gpu.model.memory_mib} MiB</total></fb_memory_usage>
<ecc_errors><volatile>
<sram_uncorrectable_parity>0</sram_uncorrectable_parity>
<sram_uncorrectable_secded>0</sram_uncorrectable_secded>
<dram_uncorrectable>{ecc}</dram_uncorrectable>
</volatile><aggregate><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate></ecc_errors>
<remapped_rows>
<remapped_row_pending>No</remapped_row_pending><remapped_row_failure>{remap_failed}</remapped_row_failure>
</remapped_rows>
<fabric><state>{fabric[0]}</state><status>{fabric[1]}</status></fabric>
<processes>{processes}</processes>
</gpu>"""
PROCESS_XML = "<process_info><pid>{pid}</pid><type>C</type><process_name>{name}</process_name></process_info>"


def main() -> int:
    if machine.fault("smi-hang") is not None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.pause()
    try:
        version = kernel.initialize_nvml()
    except kernel.DriverError as error:
        print(error)
        return error.status
    gpus = machine.visible_gpus()
    match sys.argv[1:]:
        case ["-q", "-x"]:
            print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">\n<nvidia_smi_log>')
            print(f"<driver_version>{version}</driver_version><attached_gpus>{len(gpus)}</attached_gpus>")
            print(*map(_describe, gpus), "</nvidia_smi_log>", sep="\n")
        case [] | ["-L"]:
            for index, gpu in enumerate(gpus):
                print(f"GPU {index}: {gpu.model.product} (UUID: {gpu.uuid})")
        case ["--version"]:
            print(f"DRIVER version      : {version}")
        case ["-pm", "1"]:
            (kernel.MEMORY / "persistence").write_text("Enabled")
        case _:
            print("ERROR: Option is not recognized. Please run 'nvidia-smi -h'.")
            return 2
    return 0


def _fabric(gpu: machine.Gpu) -> tuple[str, str]:
    if gpu.model.architecture == "Ampere" or not (machine.board() or "GB200" in gpu.model.product):
        return "N/A", "N/A"
    waiting = (kernel.MEMORY / "untrained").exists() or machine.fault("fabric") == gpu.minor
    return ("In Progress", "N/A") if waiting else ("Completed", "Success")


def _describe(gpu: machine.Gpu) -> str:
    persistence = kernel.MEMORY / "persistence"
    # A process with a CUDA context has both the GPU and the UVM device open.
    pids = kernel.holders(f"/dev/nvidia{gpu.minor}") & kernel.holders("/dev/nvidia-uvm")
    return GPU_XML.format(
        gpu=gpu,
        fabric=_fabric(gpu),
        address=gpu.address.upper(),
        persistence=persistence.read_text() if persistence.exists() else "Disabled",
        ecc=int(machine.fault("ecc") == gpu.minor),
        remap_failed="Yes" if machine.fault("remap-failed") == gpu.minor else "No",
        processes="".join(
            PROCESS_XML.format(pid=pid, name=Path(f"/proc/{pid}/comm").read_text().strip()) for pid in sorted(pids)
        ),
    )
