"""What the kernel's log and this boot's journal do to the health check."""

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _health
from ansible_collections.gpufleet.stack.plugins.module_utils._gpu import _smi
from lab.shell import write
from tests.machines import QUIET_LOG, report

# The column "Immediate Action" of NVIDIA's Xid-Catalog.xlsx, October 2025.
IGNORE = [37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 121, 137, 141, 152, 153, 157, 160, 161]
RESTART_APP = [8, 11, 13, 25, 31, 32, 39, 40, 41, 60, 68, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89]
RESTART_APP += [94, *range(96, 106), *range(126, 136), 139]
RESET_GPU = [46, 48, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158, 159]
RESTART_MACHINE = [79, 151]
FOR_A_PERSON = [54, 78, 142]
MEMORY_WEAR = [63, 92, 94]

TIMEOUT = "NVRM: Xid (PCI:0000:1b:00): 119, pid=7, name=train, Timeout after 6s of waiting for RPC response\n"
ASKS_FOR_RESET = "NVRM: Xid (PCI:0000:1b:00): 154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset)\n"
ASKS_FOR_NOTHING = "NVRM: Xid (PCI:0000:1b:00): 154, GPU recovery action changed from 0x1 (GPU Reset) to 0x0 (None)\n"
GONE_AT_LOAD = (
    "NVRM: The NVIDIA GPU 0000:1b:00.0\n"
    "               NVRM: (PCI ID: 10de:2330) installed in this system has\n"
    "               NVRM: fallen off the bus and is not responding to commands.\n"
)


def logged(text, xml=None):
    return _health.check(_smi.parse(xml or report("1b")), f"{QUIET_LOG}[   60.000000] {text}\n")


def xid(text, xml=None):
    return logged(f"NVRM: Xid (PCI:0000:1b:00): {text}", xml)


def test_every_number_is_judged_as_the_catalogue_says():
    by_line = {74, 154, *range(144, 151)}
    expected = dict.fromkeys(set(range(1, 200)) - by_line, "warn")
    expected |= dict.fromkeys([*IGNORE, *RESTART_APP, 45, 162], "pass")
    expected |= dict.fromkeys(MEMORY_WEAR, "warn")
    expected |= dict.fromkeys([*RESET_GPU, *RESTART_MACHINE, *FOR_A_PERSON], "fail")
    assert {number: xid(f"{number}, pid=7, name=train, Ch 4")["status"] for number in expected} == expected


@pytest.mark.parametrize(("number", "words"), [(54, "power cables"), (78, "vGPU manager"), (142, "support")])
def test_an_xid_that_no_reboot_mends_says_what_a_person_must_do(number, words):
    assert words in xid(f"{number}, whatever")["fix"]


@pytest.mark.parametrize(
    ("registers", "architecture", "status"),
    [
        ("(0x0, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0)", "Hopper", "fail"),
        ("(0x40800001, 0x0, 0x0, 0x0, 0x100000, 0x0, 0x0)", "Hopper", "warn"),
        ("(0x40800001, 0x0, 0x0, 0x0, 0x100000, 0x0, 0x0)", "Ampere", "fail"),
        ("(0x11, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)", "Hopper", "fail"),
        ("(0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)", "Hopper", "fail"),
        ("(0x1, 0x0", "Hopper", "fail"),
        ("", "Hopper", "fail"),
    ],
)
def test_xid_74_fails_unless_its_registers_are_known_to_be_harmless(registers, architecture, status):
    xml = report("1b").replace("Hopper", architecture)
    assert xid(f"74, NVLink: fatal error detected on link 14{registers}", xml)["status"] == status


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("149, NETIR_LINK_EVT Fatal XC0 i0 Link 08 (0x004505c6 0x00000000)", "fail"),
        ("145, pid=7, name=a Nonfatal\x1cjob, RLW_CTRL Fatal XC1 i0 Link 00 (0x00000003 0x00000002)", "fail"),
        ("145, pid=7, name=a Fatal job, RLW_REMAP Nonfatal XC1 i0 Link 00 (0x00000004 0x00000001)", "pass"),
    ],
)
def test_an_nvlink_5_xid_counts_by_its_own_word_and_not_by_the_name_of_the_process(text, status):
    assert xid(text)["status"] == status


@pytest.mark.parametrize("action", [6, 7], ids=["bus reset", "system reboot"])
def test_the_newer_recovery_actions_fail(action):
    result = xid(f"154, GPU recovery action changed from 0x0 (None) to {action:#x} (Unknown)")
    assert (result["status"], result["fix"]) == ("fail", "Drain and reboot the node, or run the playbook repair.")


@pytest.mark.parametrize(
    ("action", "fix"),
    [
        ("Reset", "Drain the node, then reset"),
        ("Bus Reset", "Drain the node, then reset"),
        ("Reboot", "Drain and reboot"),
        ("System Reboot", "Drain and reboot"),
        ("Drain P2P", "Stop the jobs that use peer-to-peer"),
        ("Drain and Reset", "Let the running jobs finish"),
        ("Recover IMEX Domain", "Restart the node's IMEX domain"),
    ],
)
def test_the_fix_is_the_recovery_that_the_gpu_asks_for(action, fix):
    result = logged("quiet", report("1b").replace(">None<", f">{action}<"))
    assert (result["status"], result["fix"][: len(fix)]) == ("fail", fix)


@pytest.mark.parametrize("text", ["NVRM: GPU 0000:1b:00.0: GPU has fallen off the bus.", GONE_AT_LOAD])
def test_a_gpu_that_fell_off_the_bus_fails_without_an_xid(text):
    result = logged(text)
    assert (result["status"], result["message"]) == ("fail", "GPU 0: fell off the bus since this boot")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("24007, Fatal, Link 03 sourcetrack timeout error (First)", "fail"),
        ("23001, egress DST-VC credit overflow", "fail"),
        ("10006, TSENSE OVERT Threshold reached. Shutting Down", "fail"),
        ("10004, NVSWITCH Temperature 102C | TSENSE WARN Threshold 102C", "warn"),
        ("20034, Fa", "warn"),
        ("12028, Non-fatal, Link 32 egress non-posted PRIV error (First)", "pass"),
        ("11012, Correctable, Link 05 ingress ECC soft limit reached", "pass"),
        ("12028, Severity 0 Engine instance 32 Sub-engine instance 00", "pass"),
        ("12028, Data {0x00000000, 0x00000000}", "pass"),
    ],
)
def test_sxids(text, status):
    result = logged(f"nvidia-nvswitch1: SXid (PCI:0000:c5:00.0): {text}")
    assert result["status"] == status
    assert status == "pass" or result["message"] == f"NVSwitch at 0000:c5:00: SXid {text[:5]} since this boot"


@pytest.mark.parametrize(
    ("journal", "action", "status"),
    [
        (TIMEOUT, "None", "warn"),
        (GONE_AT_LOAD, "None", "warn"),
        ("nvidia-nvswitch1: SXid (PCI:0000:c5:00.0): 24007, Fatal, Link 03\n", "None", "warn"),
        (TIMEOUT + ASKS_FOR_RESET, "None", "warn"),
        (TIMEOUT, "Reset", "fail"),
        (TIMEOUT + ASKS_FOR_RESET, "N/A", "fail"),
        (TIMEOUT + ASKS_FOR_RESET + ASKS_FOR_NOTHING, "N/A", "warn"),
    ],
)
def test_what_is_left_only_in_the_journal_warns_unless_the_gpu_still_asks_for_a_recovery(
    machine, journal, action, status
):
    machine.prints("nvidia-smi -q -x", report("1b").replace(">None<", f">{action}<"))
    machine.prints("journalctl", journal)
    found, message = machine.check("health")
    assert (found, "only in the journal" in message) == (status, True)


def test_the_journal_adds_nothing_that_dmesg_has_and_no_fault_of_an_application(machine):
    machine.prints("dmesg", QUIET_LOG + TIMEOUT)
    machine.prints("journalctl", TIMEOUT + TIMEOUT.replace("119", "31"))
    assert machine.check("health") == ("fail", "GPU 0: Xid 119 since this boot")


def test_a_journal_with_no_match_passes_and_one_that_hangs_warns(machine):
    machine.prints("journalctl", "", code=1)
    assert machine.check("health")[0] == "pass"
    write(machine.directory / "bin/journalctl", "#!/bin/sh\nexec /bin/sleep 60\n", 0o755)
    status, message = machine.check("health", nvidia_validation_command_timeout=1)
    assert (status, "the journal" in message) == ("warn", True)
