import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.stack.plugins.module_utils import _fabric, _health, _smi
from ansible_collections.gpufleet.stack.plugins.module_utils._process import HostError

HEALTHY = """<nvidia_smi_log><gpu id="00000000:9B:00.0">
<gpu_recovery_action>None</gpu_recovery_action>
<clocks_event_reasons>
<clocks_event_reason_hw_slowdown>Not Active</clocks_event_reason_hw_slowdown>
<clocks_event_reason_sw_thermal_slowdown>Not Active</clocks_event_reason_sw_thermal_slowdown>
</clocks_event_reasons>
<ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile></ecc_errors>
<remapped_rows><remapped_row_pending>No</remapped_row_pending><remapped_row_failure>No</remapped_row_failure>
</remapped_rows></gpu></nvidia_smi_log>"""


def verdict(xml, kernel_log=""):
    return _health.check(_smi.parse(xml), kernel_log)


@pytest.mark.parametrize(("model", "count"), [("a100", 1), ("b200", 8), ("gb200", 4), ("t4", 1)])
def test_recordings_of_healthy_gpus_pass(captures, model, count):
    text = (captures / f"qx-{model}.xml").read_text()
    assert verdict(text) == {"status": "pass", "message": f"no fault on {count} GPU(s)", "fix": ""}
    assert _fabric.check_registration(_smi.parse(text))["status"] == "pass"
    assert verdict(text.replace("<dram_uncorrectable>0", "<dram_uncorrectable>2", 1))["status"] == "fail"


def test_a_recorded_fatal_xid_fails_and_names_the_gpu(captures):
    assert verdict(HEALTHY, (captures / "dmesg-xid-119.log").read_text())["message"] == "GPU 0: Xid 119 since this boot"


@pytest.mark.parametrize(
    ("before", "after", "status", "words"),
    [
        ("<dram_uncorrectable>0", "<dram_uncorrectable>3", "fail", "uncorrected ECC errors (dram_uncorrectable: 3)"),
        ("<dram_uncorrectable>0", "<dram_uncorrectable>N/A", "pass", "no fault"),
        ("<dram_uncorrectable>0", "<dram_uncorrectable>", "fail", "empty"),
        ("<remapped_row_failure>No", "<remapped_row_failure>Yes", "fail", "row remapping failed"),
        ("<remapped_row_pending>No", "<remapped_row_pending>Yes", "fail", "remap is pending"),
        ("<gpu_recovery_action>None", "<gpu_recovery_action>Reset", "fail", "recovery action"),
        ("hw_slowdown>Not Active", "hw_slowdown>Active", "fail", "hardware slowdown"),
        ("sw_thermal_slowdown>Not Active", "sw_thermal_slowdown>Active", "warn", "thermal throttling"),
        ("ecc_errors>", "other>", "fail", "gives no ecc_errors"),
    ],
)
def test_readings(before, after, status, words):
    result = verdict(HEALTHY.replace(before, after))
    assert result["status"] == status
    assert words in result["message"]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("NVRM: Xid (PCI:0000:9b:00): 79, GPU has fallen off the bus.", "fail"),
        ("NVRM: Xid (0000:9b:00): 48, DBE", "fail"),
        ("NVRM: Xid (PCI:0000:9b:00): 94, Contained", "warn"),
        ("NVRM: Xid (PCI:0000:9b:00): 31, pid=1, MMU Fault", "pass"),
        ("NVRM: Xid (PCI:0000:9b:00): 145, RLW_RXPIPE Nonfatal XC0", "pass"),
        ("NVRM: Xid (PCI:0000:9b:00): 145, RLW_RXPIPE Fatal XC0", "fail"),
        (None, "warn"),
    ],
)
def test_the_kernel_log(line, status):
    assert verdict(HEALTHY, line)["status"] == status


@given(st.one_of(st.text(), st.integers(0, len(HEALTHY) - 1).map(lambda length: HEALTHY[:length])))
def test_garbled_or_truncated_output_is_a_finding(text):
    with pytest.raises(HostError):
        _smi.parse(text)
