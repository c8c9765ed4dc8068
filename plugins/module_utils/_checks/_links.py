"""The links check: what makes training slow, and fails nothing."""

from __future__ import annotations

import time
from collections.abc import Collection

from .._gpu import _nvlinks, _pci, _smi
from .._gpu._rdma import Port
from .._system._process import HostError
from . import _link_history, _links_nvlink, _links_pcie, _links_ports, _links_power, _results
from ._inspection import Inspection
from ._link_history import History
from ._results import CheckResult, Finding, warning


class LinksResult(CheckResult):
    # By part, the versions that the host has. The report compares them between nodes.
    firmware: dict[str, list[str]]


def check(host: Inspection, *, may_fail: bool, ignored: Collection[str], tuning_record: str) -> LinksResult:
    """`ignored` has codes of findings, and names of adapters or ports."""
    history = _link_history.load()
    ports = _links_ports.read(history, ignored)
    if may_fail:
        ports = _after_boot(ports, history, ignored, host.timeout)
    ports_up, now = [port for port in ports if port.is_up], time.monotonic()
    findings = list(_links_ports.findings(ports, history, now))
    counts = {"ports": len(ports_up), "ports_gbps": sum(port.gbps for port in ports_up)}

    gpus: list[_smi.Gpu] = []
    try:
        gpus = host.gpus
        findings += _links_power.findings(gpus, tuning_record)
        findings += _links_pcie.replays(gpus, history, now)
        # Virtual machines need ACS, and so does their host.
        if _is_bare_metal(gpus) and not _pci.for_guests(host.on_bus):
            findings += _links_pcie.acs(gpus, {port.address for port in ports_up})
        if nvlinks := _read_nvlinks(host, history):
            findings += _links_nvlink.findings(nvlinks, history, is_bare_metal=_is_bare_metal(gpus))
            if not any(gpu.in_mig_mode for gpu in gpus):  # or the count would say nothing beside other nodes
                counts["nvlinks"] = sum(gpu.up for gpu in nvlinks)
    except HostError as error:
        findings.append(warning("link_unreadable", f"the GPUs' links cannot be read: {error}", "Run nvidia-smi."))

    if host.keeps_history:
        _link_history.store(history)
    result = _result([finding for finding in findings if finding.code not in ignored], counts, may_fail=may_fail)
    return {**result, "firmware": _firmware(gpus, ports)}


def _after_boot(ports: list[Port], history: History, ignored: Collection[str], timeout: int) -> list[Port]:
    """Wait for the ports to come up, or the proof after a reboot would fail."""
    deadline = min(time.monotonic() + timeout, _links_ports.SETTLING_SECONDS)
    while time.monotonic() < deadline and not _links_ports.are_all_back(ports, history):
        time.sleep(2)
        ports = _links_ports.read(history, ignored)
    return ports


def _is_bare_metal(gpus: list[_smi.Gpu]) -> bool:
    return all(gpu.text("gpu_virtualization_mode/virtualization_mode") == "None" for gpu in gpus)


def _read_nvlinks(host: Inspection, history: History) -> list[_nvlinks.GpuLinks]:
    """Read the GPUs whose links can be judged."""
    split = {gpu.uuid for gpu in host.gpus if gpu.in_mig_mode}
    # A GPU in MIG mode or in a virtual machine takes its links down. With no switch, those end at the other GPUs.
    has_left = bool(split or _pci.for_guests(host.on_bus))
    if len(split) == len(host.gpus) or (has_left and not _pci.switch_board()):
        history.nvlinks = {}
        return []
    return [gpu for gpu in _nvlinks.read(host.driver_root, host.timeout) if gpu.uuid not in split]


def _result(findings: list[Finding], counts: dict[str, float], *, may_fail: bool) -> CheckResult:
    if not findings:
        result = _results.passed(f"no fault in the GPUs' links and {counts['ports']} port(s)")
    elif may_fail:
        result = _results.of_findings(findings)
    else:
        result = _results.of_findings(finding._replace(is_fatal=False) for finding in findings)
    return _results.measured(result, **counts)


def _firmware(gpus: list[_smi.Gpu], ports: list[Port]) -> dict[str, list[str]]:
    found = [("InfoROM", gpu.text("inforom_version/img_version")) for gpu in gpus]
    found += [(f"adapter {port.board}".strip(), port.firmware) for port in ports]
    versions: dict[str, list[str]] = {}
    for part, version in sorted(set(found)):
        if version not in ("", "N/A"):
            versions.setdefault(part, []).append(version)
    return versions
