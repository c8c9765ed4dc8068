"""The check `links`, on a host in a directory."""

import json
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _link_history, _links, _links_nvlink
from ansible_collections.gpufleet.stack.plugins.module_utils._checks._inspection import Inspection
from ansible_collections.gpufleet.stack.plugins.module_utils._checks._link_history import DAY, HOUR, History
from ansible_collections.gpufleet.stack.plugins.module_utils._components import _nvidia_validation
from ansible_collections.gpufleet.stack.plugins.module_utils._gpu import _nvlinks, _pci
from ansible_collections.gpufleet.stack.plugins.plugin_utils._components.tuning.record import Record
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import PLAN
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Plan, Scope
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages import outcomes
from ansible_collections.gpufleet.stack.plugins.plugin_utils._stages.state import HostState, Observed, Proof
from lab.shell import write
from tests.builders import settings, survey
from tests.machines import add_device, report

STRICT = {"nvidia_validation_links_enabled": True}
BARE_METAL = "<gpu_virtualization_mode><virtualization_mode>None</virtualization_mode></gpu_virtualization_mode>"
IN_MIG_MODE = "<mig_mode><current_mig>Enabled</current_mig></mig_mode>"
ALL_INACTIVE = "NVML: Unable to retrieve NVLink information as all links are inActive\n"
SXM, CARD = "NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe"
DOWN = {"state": "1: DOWN", "phys_state": "2: Polling", "rate": "10 Gb/sec (4X SDR)"}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)

    def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(_links, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    return clock


@pytest.fixture
def node(machine, clock, monkeypatch):
    monkeypatch.setattr(_link_history.os, "geteuid", lambda: 0)
    monkeypatch.setattr(_nvidia_validation, "TUNING_RECORD", str(machine.directory / "tuning.json"))
    write(Path(_link_history.DRIVER_RECORD), "{}")
    machine.prints("nvidia-smi nvlink -s", "")
    return machine


def result(node, **variables):
    return node.validate("links", **variables)["checks"]["links"]


def codes(node, **variables):
    return [finding["code"] for finding in result(node, **variables)["findings"]]


def reboot():
    Path(_link_history.OF_THIS_BOOT).unlink()


def set_port(number=0, *, board="MT_1", name=None, link_downed=0, symbol_error=0, **changes):
    port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}
    port |= {"counters/link_downed": link_downed, "counters/symbol_error": symbol_error, **changes}
    files = {"board_id": board} | {f"ports/1/{key}": value for key, value in port.items()}
    files = {f"infiniband/{name or f'mlx5_{number}'}/{key}": f"{value}\n" for key, value in files.items()}
    return add_device(f"0000:4{number}:00.0", "mlx5_core", files, kind="0207", vendor="15b3")


def unplug(device):
    device.rename(device.parent.parent / device.name)


def nvlink_status(product, *gpus):
    """Each GPU is a text with + for a link that is up and - for one that is not."""
    text = ""
    for number, links in enumerate(gpus):
        text += f"GPU {number}: {product} (UUID: GPU-{number})\n"
        states = ["26.562 GB/s" if link == "+" else "<inactive>" for link in links]
        lines = "".join(f"\t Link {link}: {state}\n" for link, state in enumerate(states))
        text += lines if "+" in links else ALL_INACTIVE
    return text


def power(limit, default=700):
    limits = f"<current_power_limit>{limit} W</current_power_limit><default_power_limit>{default} W"
    return report("1b", more=f"<gpu_power_readings>{limits}</default_power_limit></gpu_power_readings>")


class TestRecordings:
    @pytest.mark.parametrize("model", ["a100", "b200", "gb200", "t4"])
    def test_healthy_ones_raise_no_alarm(self, node, clock, captures, model):
        node.prints("nvidia-smi -q -x", (captures / f"qx-{model}.xml").read_text())
        node.prints("nvidia-smi nvlink -s", (captures / "links/nvlink-status-a100.txt").read_text())
        tree = json.loads((captures / "links/sys-class-infiniband-h100.json").read_text())
        adapters = sorted({path.partition("/")[0] for path in tree})
        for path, text in tree.items():
            write(_pci.DEVICES / f"0000:4{adapters.index(path.partition('/')[0])}:00.0/infiniband" / path, text)
        for clock.now in (1000, 1060, 1000 + DAY):
            found = result(node, **STRICT)
            assert (found["status"], found["measurements"]) == ("pass", {"nvlinks": 96, "ports": 9, "ports_gbps": 3400})
        assert found["firmware"].keys() == {"InfoROM", "adapter MT_0000000838", "adapter MT_0000000884"}

    def test_the_gpu_with_its_links_down_is_found(self, node, captures):
        node.prints("nvidia-smi nvlink -s", (captures / "links/nvlink-status-bad.txt").read_text())
        (finding,) = result(node)["findings"]
        assert (finding["code"], finding["severity"], finding["remedy"]) == ("nvlink_down", "warn", "reboot")
        assert finding["gpu"].startswith("GPU-9667")
        assert result(node, **STRICT)["status"] == "fail"

    def test_a_gpu_in_mig_mode_has_no_links_to_judge(self, captures):
        session = (captures / "h100-mig-session.txt").read_text()
        assert _nvlinks.parse(re.search(r"\$ nvidia-smi nvlink -s\n#+\n([^#]+)", session)[1]) == []


class TestNvlink:
    @pytest.mark.parametrize(
        ("product", "gpus", "is_bare_metal", "faulty"),
        [
            (SXM, ["+++"] * 8, False, []),
            (SXM, ["+++"] * 7 + ["+-+"], False, [7]),
            (SXM, ["+-+"] * 8, False, list(range(8))),  # a switch is lost
            (SXM, ["---"] * 2, True, [0, 1]),
            (SXM, ["---"], True, []),
            (SXM, ["++-", "+--", "---"], False, []),  # a virtual machine has part of the board
            ("NVIDIA A800-SXM4-80GB", ["++-"] * 8, True, []),
            (CARD, ["---"] * 8, True, []),
            (CARD, ["++-", "++-", "---"], True, []),
            (CARD, ["++-", "++-", "+--", "+--"], True, [2, 3]),
        ],
    )
    def test_only_links_that_should_be_up_count(self, product, gpus, is_bare_metal, faulty):
        read = _nvlinks.parse(nvlink_status(product, *gpus))
        found = _links_nvlink.findings(read, History(), is_bare_metal=is_bare_metal)
        assert [finding.gpus for finding in found] == [(f"GPU-{number}",) for number in faulty]

    def test_a_bridge_that_was_up_earlier_is_missed(self, node):
        node.prints("nvidia-smi nvlink -s", nvlink_status(CARD, "++-", "++-"))
        assert codes(node) == []
        node.prints("nvidia-smi nvlink -s", nvlink_status(CARD, "---", "---"))
        assert [(each["code"], each["remedy"]) for each in result(node)["findings"]] == [("nvlink_down", "person")] * 2

    def test_links_to_a_gpu_in_mig_mode_are_down_by_design(self, node):
        node.prints(
            "nvidia-smi -q -x", report("1b", "2b", more=BARE_METAL).replace("</gpu>", f"{IN_MIG_MODE}</gpu>", 1)
        )
        node.prints("nvidia-smi -L", "")
        node.prints("nvidia-smi nvlink -s", nvlink_status(SXM, "---", "---"))
        assert codes(node) == []

    @pytest.mark.parametrize(
        ("text", "code", "status"),
        [
            ("GPU 0: Tesla T4 (UUID: GPU-0)\nDevice does not have or support Nvlink\n", 0, "pass"),
            ("GPU 0: Tesla T4 (UUID: GPU-0)\n", 0, "pass"),
            ("", 3, "pass"),
            (nvlink_status(SXM, *["+++"] * 8).replace("26.562 GB/s", "Training", 1), 0, "warn"),
            ("Unknown Error", 255, "warn"),
            ("\udcff\0", 0, "warn"),
        ],
    )
    def test_what_is_not_understood_is_at_most_a_warning(self, node, text, code, status):
        node.prints("nvidia-smi nvlink -s", text, code)
        assert result(node, **STRICT)["status"] == status

    @given(st.lists(st.sampled_from([*nvlink_status(SXM, "+-", "-").splitlines(True), "\n"]) | st.text()))
    def test_no_output_crashes_it(self, pieces):
        list(_links_nvlink.findings(_nvlinks.parse("".join(pieces)), History(), is_bare_metal=True))


class TestPorts:
    def test_one_that_was_never_up_is_unused(self, node):
        set_port(0)
        set_port(1, **DOWN)
        assert (codes(node), result(node)["measurements"]["ports"]) == ([], 1)

    @pytest.mark.parametrize("port", [DOWN | {"link_downed": 1}, {"state": "2: INIT"}])
    def test_the_adapter_itself_may_say_that_it_is_cabled(self, node, port):
        set_port(**port)
        assert codes(node) == ["port_down"]

    def test_one_that_was_up_is_missed_after_a_reboot_too_until_it_is_ignored_once(self, node):
        set_port()
        assert codes(node) == []
        set_port(**DOWN)
        assert codes(node) == ["port_down"]
        reboot()
        assert codes(node) == ["port_down"]
        assert codes(node, nvidia_validation_links_ignored=["mlx5_0"]) == codes(node) == []

    def test_after_a_boot_it_is_waited_for_only_if_it_could_fail_the_node(self, node, clock):
        set_port()
        codes(node)
        set_port(**DOWN)
        clock.now = 30
        assert (codes(node), clock.now) == (["port_down"], 30)
        assert (codes(node, **STRICT), clock.now) == (["port_down"], 90)

    def test_a_lost_adapter_is_missed_and_one_that_has_moved_or_is_given_away_is_not(self, node):
        lost, moved, given = set_port(0), set_port(1), set_port(2)
        codes(node)
        for gone in (lost, moved, given / "infiniband"):
            unplug(gone)
        set_port(5, name="mlx5_1")
        assert result(node)["message"] == "port mlx5_0/1 at 0000:40:00.0 has gone"

    def test_virtual_functions_and_the_ports_to_nvlink_switches_do_not_count(self, node):
        write(set_port(0, state="2: INIT") / "physfn", "")
        set_port(1, state="2: INIT")
        write(_pci.DEVICES / "0000:41:00.2/vpd", "SMDL=SW_MNG")
        assert codes(node) == []

    @pytest.mark.parametrize(
        ("rates", "expected"),
        [([400, 400, 400, 200], ["port_slow"]), ([400, 400, 400, 200, 200], []), ([400, 200], [])],
    )
    def test_a_lone_slow_one_stands_out(self, node, rates, expected):
        for number, rate in enumerate(rates):
            set_port(number, rate=f"{rate} Gb/sec (4X)")
        set_port(9, board="MT_2", rate="100 Gb/sec (4X EDR)")
        assert codes(node) == expected

    def test_one_that_was_faster_is_slow(self, node):
        set_port()
        codes(node)
        set_port(rate="2.5 Gb/sec (1X SDR)")
        assert result(node)["message"] == "port mlx5_0/1 runs at 2.5 Gb/s, and not at 400"

    @pytest.mark.parametrize("interval", [20, 60, 1200])
    def test_a_flap_shows_for_an_hour(self, node, clock, interval):
        set_port(link_downed=7)
        assert codes(node) == []
        set_port(link_downed=8)
        seen = clock.now = clock.now + interval
        for clock.now in (seen, seen + interval, seen + 2 * interval, seen + HOUR - 1):
            assert codes(node) == ["port_flapping"]
        clock.now = seen + HOUR + 120
        assert codes(node) == []

    def test_a_roce_port_flaps_with_its_carrier_but_not_while_the_host_boots(self, node, clock):
        carrier = set_port(link_layer="Ethernet") / "net/eth2/carrier_down_count"
        for clock.now, count, expected in ((30, 1, []), (90, 2, []), (400, 2, []), (460, 3, ["port_flapping"])):
            write(carrier, f"{count}\n")
            assert codes(node) == expected

    def test_symbol_errors_count_by_their_growth(self, node, clock):
        for clock.now, count, expected in ((1000, 5000, []), (1060, 5100, []), (1120, 5121, ["port_errors"])):
            set_port(symbol_error=count)
            assert codes(node) == expected

    @pytest.mark.parametrize("port", [{"state": ""}, {"state": "9: NEW"}, {"rate": "fast"}])
    def test_what_is_not_understood_only_warns(self, node, port):
        set_port(link_downed="N/A (no PMA)", **port)
        assert (result(node, **STRICT)["status"], codes(node)) == ("warn", ["link_unreadable"])


class TestHistory:
    @pytest.mark.parametrize("interval", [1, 60, 1700, 3500, DAY])
    def test_a_rate_does_not_depend_on_how_often_it_is_read(self, interval):
        history = History()
        for now in range(0, max(2 * HOUR, 3 * interval), interval):
            samples = history.add("counter", now // 10, now)
        assert _link_history.growth_in_last_hour(samples) == pytest.approx(360, abs=2)
        assert len(samples) < 70

    @pytest.mark.parametrize(("days", "flaps", "expected"), [(1, 1, 1), (30, 1, 0), (30, 90, 3)])
    def test_rare_readings_miss_no_flapping_and_bring_up_no_old_flap(self, days, flaps, expected):
        history = History()
        history.add("counter", 0, 0)
        assert _link_history.events_of_last_hour(history.add("counter", flaps, days * DAY)) == expected

    def test_it_is_written_only_when_asked_for_and_by_root(self, node, monkeypatch):
        set_port()
        _nvidia_validation.check_links(Inspection("/", 0, 5))
        monkeypatch.setattr(_link_history.os, "geteuid", lambda: 1000)
        codes(node)
        assert _link_history.load() == History()

    def test_nothing_outlives_a_boot_where_uninstall_would_not_delete_it(self, node):
        Path(_link_history.DRIVER_RECORD).unlink()
        set_port()
        codes(node)
        assert _link_history.load().ports
        assert not Path(_link_history.OF_ALL_BOOTS).exists()

    @pytest.mark.parametrize(
        "damage", [{"format": 2}, {"ports": []}, {"ports": {"a": 1}}, {"counters": {"a": [[1, "x"]]}}, {"nvlinks": 1}]
    )
    def test_a_damaged_one_starts_afresh(self, node, damage):
        sound = {"format": 1, "counters": {}, "nvlinks": {}, "ports": {"0000:40:00.0/1": ["mlx5_0/1", 400]}}
        write(Path(_link_history.OF_THIS_BOOT), json.dumps(sound | damage))
        assert codes(node) == []

    def test_a_file_that_cannot_be_written_is_no_fault(self, node, monkeypatch):
        monkeypatch.setattr(_link_history, "OF_THIS_BOOT", f"{_link_history.DRIVER_RECORD}/links.json")
        set_port()
        assert codes(node) == []


class TestPcie:
    def test_replays_count_by_their_growth(self, node, clock):
        steps = ((1000, 9000, []), (1060, 9100, []), (1120, 9600, ["pcie_replays"]), (1180, 0, []))
        for clock.now, count, expected in steps:
            xml = report("1b").replace("<pci>N/A", f"<pci><replay_counter>{count}</replay_counter>")
            node.prints("nvidia-smi -q -x", xml)
            assert codes(node) == expected

    @pytest.fixture
    def switch(self, node):
        """The GPU and an adapter are on one switch. Returns a function that sets the bridges' ACS controls."""
        root, upstream, to_gpu, to_adapter = "0000:10:01.0", "0000:11:00.0", "0000:12:00.0", "0000:12:01.0"
        for device, port in ((_pci.DEVICES / "0000:1b:00.0", to_gpu), (set_port(), to_adapter)):
            parent = node.directory / "devices" / root / upstream / port
            parent.mkdir(parents=True)
            device.symlink_to(device.rename(parent / device.name))
        node.prints("nvidia-smi -q -x", report("1b", more=BARE_METAL))

        def set_acs(*controls):
            for bridge, control in zip((root, to_gpu, to_adapter), controls, strict=True):
                space = bytearray(4096)
                struct.pack_into("<I", space, 0x100, 0x1481_0001)
                struct.pack_into("<IHH", space, 0x148, 0x0001_000D, 0x5F, control)
                (add_device(bridge, kind="0604", vendor="1000") / "config").write_bytes(space)

        return set_acs

    @pytest.mark.parametrize(
        ("controls", "expected"),
        [
            ((0, 0, 0), []),
            ((0x1D, 0, 0), []),
            ((0, 0x01, 0x11), []),
            ((0, 0x1D, 0), ["acs_redirect"]),
            ((0, 0, 0x04), ["acs_redirect"]),
        ],
    )
    def test_acs_counts_where_it_redirects_between_peers(self, node, switch, controls, expected):
        switch(*controls)
        assert codes(node) == expected
        assert codes(node, nvidia_validation_links_ignored=["acs_redirect"]) == []

    @pytest.mark.parametrize(
        "more", [BARE_METAL.replace("None", "Pass-Through"), f"{BARE_METAL}<product_name>NVIDIA GB200</product_name>"]
    )
    def test_some_hosts_need_acs(self, node, switch, more):
        switch(0x1D, 0x1D, 0x1D)
        node.prints("nvidia-smi -q -x", report("1b", more=more))
        assert codes(node) == []

    def test_acs_is_needed_beside_a_gpu_for_virtual_machines_and_no_fault_with_no_peer(self, node, switch):
        switch(0x1D, 0x1D, 0x1D)
        guests = node.plug("2b", driver="vfio-pci")
        assert codes(node) == []
        unplug(guests)
        assert codes(node, nvidia_validation_links_ignored=["mlx5_0"]) == []

    def test_a_switch_that_cannot_be_read_only_warns(self, node, switch):
        assert (result(node, **STRICT)["status"], codes(node)) == ("warn", ["link_unreadable"])


class TestPower:
    @pytest.mark.parametrize(
        ("limit", "ours", "is_finished", "expected"),
        [
            ("700.00", None, True, []),
            ("500.00", None, True, ["power_limit_lowered"]),
            ("500.00", "default", True, ["power_limit_lowered"]),
            ("500.00", "500", True, []),
            ("600.00", "500", True, []),
            ("400.00", "500", True, ["power_limit_lowered"]),
            ("400.00", "default", False, []),
            ("N/A", None, True, []),
        ],
    )
    def test_a_limit_is_held_against_ours_or_the_default(self, node, limit, ours, is_finished, expected):
        node.prints("nvidia-smi -q -x", power(limit))
        if ours:
            record = Record({"0000:1b:00.0": {"power_limit": ours}}, is_finished=is_finished)
            write(node.directory / "tuning.json", record.text())
        assert codes(node) == expected

    def test_a_damaged_record_blames_nobody(self, node):
        node.prints("nvidia-smi -q -x", power(500))
        write(node.directory / "tuning.json", "[")
        assert (result(node, **STRICT)["status"], codes(node)) == ("warn", ["link_unreadable"])


def test_gpus_that_cannot_be_read_only_warn_and_the_ports_are_still_checked(node):
    node.prints("nvidia-smi -q -x", "No devices were found", 6)
    set_port(state="2: INIT")
    assert (result(node)["status"], codes(node)) == ("warn", ["port_down", "link_unreadable"])


@pytest.mark.parametrize(("switch", "reason"), [("auto", "proven"), (True, "not_checked")])
def test_a_proof_without_it_is_enough_for_plan_unless_it_is_switched_on(switch, reason):
    state = HostState("a", Scope(PLAN), settings(nvidia_validation_links_enabled=switch), observed=Observed(survey()))
    state.plan = Plan(checks=["driver", "links"])
    state.proof = Proof(passed={"driver": "pass"}, driver_version="580.178.04")
    assert outcomes.of(state, finished=True).reason == reason
