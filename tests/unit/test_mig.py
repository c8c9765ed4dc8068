import itertools

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._components._footprints import ROLLBACK_RECORD
from ansible_collections.gpufleet.stack.plugins.module_utils._gpu import _mig, _mig_layouts, _smi
from ansible_collections.gpufleet.stack.plugins.module_utils._system._process import HostError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.operations import BY_NAME
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.plan import Scope
from lab.node import mig as stand_in
from lab.node.machine import Instance
from tests.builders import H100, converged, faults, labelled_cluster, mig_gpu, plan, settings, survey
from tests.machines import report

PROFILES = _mig_layouts.KNOWN_PROFILES[H100]
ON = {"nvidia_mig_enabled": True}


def mig_steps(facts, **variables):
    return [step for step in plan(facts, labelled_cluster(), **ON, **variables).steps if step.role == "nvidia_mig"]


@pytest.mark.parametrize(
    "typed",
    [
        [{"gpus": [0, 1], "profiles": {"1g.10gb": 7}}],
        [{"gpus": "0-1", "profiles": {"MIG 1g.10GB": "7", "2g.20gb": 0}}],
        '{"gpus": "0, 1", "profiles": {"1g.10gb": 7}}',
    ],
)
def test_a_layout_as_people_type_it(typed):
    assert settings(nvidia_mig_layout=typed).nvidia_mig_layout == [{"gpus": [0, 1], "profiles": {"1g.10gb": 7}}]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("all-1g.10gb", "must be a mapping"),
        ({"1g10gb": 7}, "no profile such as"),
        ({"1g.10gb": "seven"}, "number of instances"),
        ([{"gpu": 0, "profiles": {}}], "'gpu'"),
        ([{"gpus": 0, "profiles": {}}, {"gpus": [0], "profiles": {}}], "two entries"),
        ([{"gpus": "3-1", "profiles": {}}], "must give gpus"),
    ],
)
def test_a_bad_layout_is_refused(typed, words):
    (fault,) = faults(nvidia_mig_layout=typed)
    assert words in fault


def test_every_accepted_layout_can_be_created_in_its_order_with_the_largest_first():
    accepted = 0
    for numbers in itertools.product(*(range(profile["most"] + 1) for profile in PROFILES.values())):
        try:
            words = _mig_layouts.arrange({name: n for name, n in zip(PROFILES, numbers, strict=True) if n}, PROFILES)
        except _mig_layouts.LayoutError:
            continue
        made = []
        for name, _, start in (word.partition(":") for word in words):
            assert stand_in.place(made, name, int(start)) == int(start)
            made.append(Instance(0, name, int(start), "", True))
        assert [word[0] for word in words] == sorted((word[0] for word in words), reverse=True)
        accepted += 1
    assert accepted > 50
    assert len(_mig_layouts.arrange({"3g.40gb": 1, "2g.20gb": 2}, PROFILES)) == 3


def test_the_profiles_that_nvidia_smi_lists():
    table = "|   0  MIG 1g.6gb        14     3/4        5.81       No     14     1     0   |\n"
    assert _mig.parse_profiles(table, "GPU  0 Profile ID 14 Placements: {0,1,2,3}:1\n") == {
        0: {"1g.6gb": {"starts": [0, 1, 2, 3], "size": 1, "most": 4}}
    }


def test_a_fresh_host_is_checked_before_it_has_a_driver():
    (blocker,) = plan(survey(), nvidia_mig_layout={"1g.5gb": 7}, **ON).blockers
    assert blocker.message.startswith("GPU 0 has no profile 1g.5gb; it has 1g.10gb (up to 7)")


def test_only_gpus_that_differ_change_and_one_in_no_entry_is_left_alone():
    facts = converged(survey(gpus=[H100] * 3)) | {"mig": [mig_gpu(0, _1g_10gb=7), mig_gpu(1), mig_gpu(2, _7g_80gb=1)]}
    step = mig_steps(facts, nvidia_mig_layout=[{"gpus": [0, 1], "profiles": {"1g.10gb": 7}}])[0]
    assert (step.summary, str(step.disruption)) == ("give GPU 1 7 x 1g.10gb", "reload")


def test_absent_makes_whole_only_what_we_split():
    facts = converged(survey(gpus=[H100] * 2), nvidia_mig_layout=[{"gpus": 0, "profiles": {"7g.80gb": 1}}], **ON)
    facts["mig"] = [mig_gpu(0, _7g_80gb=1), mig_gpu(1, _7g_80gb=1)]
    steps = mig_steps(facts, nvidia_mig_state="absent")
    assert [step.action for step in steps] == ["mig", "disable", "cleanup", "cleanup"]
    assert steps[0].summary == "give GPU 0 no MIG"
    assert steps[-1].path == ROLLBACK_RECORD  # the host has none yet, and this change writes it


def test_a_pending_mode_is_a_reboot():
    result = plan(
        converged() | {"mig": [mig_gpu(pending=True)]}, labelled_cluster(), nvidia_mig_layout={"7g.80gb": 1}, **ON
    )
    assert result.blockers[0].fix == "Set nvidia_rollout_max_disruption: reboot."


def test_absent_takes_back_a_mode_that_stayed_pending():
    facts = converged(survey(gpus=[H100] * 2)) | {"mig": [mig_gpu(0), mig_gpu(1, pending=True)]}
    first, *others = mig_steps(facts, nvidia_mig_layout=[{"gpus": 0, "profiles": {"7g.80gb": 1}}])
    (claim,) = first.files_first
    assert [step.path for step in others if step.action == "cleanup"] == [claim["path"]]
    facts["files"][claim["path"]] = claim["content"]
    facts["mig"][0]["pending"] = True
    steps = mig_steps(facts, nvidia_mig_state="absent")
    assert [step.summary for step in steps[:2]] == ["give GPU 0 no MIG", f"delete {claim['path']}"]


def test_a_failed_change_brings_divided_instances_back_whole(monkeypatch):
    parts = [_smi.Instance(number, "1c.3g.40gb", f"MIG-{number}", gi, False) for number, gi in enumerate("1112")]
    divided = {"instances": {"1c.3g.40gb": 4}, "gpu_instances": _mig.gpu_instances(parts), "enabled": True}
    before, applied = [mig_gpu(number, pending=True) | divided for number in range(2)], []

    def apply(wanted, *_):
        applied.append(wanted)
        if len(applied) == 1:
            raise HostError("no room")

    monkeypatch.setattr(_mig, "_apply", apply)
    monkeypatch.setattr(_mig, "read", lambda *_: [mig_gpu(0), before[1]])
    with pytest.raises(HostError, match="one compute instance in each"):
        _mig.change({0: {"7g.80gb": 1}, 1: {"7g.80gb": 1}}, before, "/")
    assert applied[1] == {0: {"3g.40gb": 2}}


def split(machine, compute_instance, gpu_instance):
    """As NVIDIA/DCGM issue 138 shows `mig -lgi`."""
    mode = "<mig_mode><current_mig>Enabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>"
    device = "<mig_devices><mig_device><index>0</index><gpu_instance_id>13</gpu_instance_id></mig_device></mig_devices>"
    machine.prints("nvidia-smi -q -x", report("1b", more=mode + device))
    machine.prints("nvidia-smi -L", f"GPU 0: H100 (UUID: GPU-1B)\n  MIG {compute_instance}  Device  0: (UUID: MIG-1)\n")
    machine.prints("nvidia-smi mig -lgi", f"|   0  MIG {gpu_instance:15} 20       13          6:1     |\n")


@pytest.mark.parametrize("profile", ["1g.10gb", "1g.10gb+me", "1g.24gb+gfx", "2g.48gb+me.all", "1g.24gb-me"])
def test_an_instance_has_the_profile_of_its_gpu_instance(machine, profile):
    split(machine, profile[:7], profile)
    (state,) = _mig.read("/", 5)
    assert _mig.matches(state, {profile: 1})
    assert machine.validate("driver")["gpus"][0]["instances"][0]["profile"] == profile


def test_a_divided_instance_keeps_its_suffix_for_the_way_back(machine):
    split(machine, "1c.2g.48gb", "2g.48gb+gfx")
    (state,) = _mig.read("/", 5)
    assert (state["instances"], state["gpu_instances"]) == ({"1c.2g.48gb+gfx": 1}, {"2g.48gb+gfx": 1})


def test_gpu_instances_that_cannot_be_listed_stop_a_change_and_no_check(machine):
    split(machine, "1g.10gb", "1g.10gb+me")
    machine.prints("nvidia-smi mig -lgi", "Failed to display GPU instances: Unknown Error\n", code=255)
    assert machine.check("driver")[0] == "pass"
    with pytest.raises(HostError, match="GPU instances"):
        _mig.read("/", 5)


def test_without_root_the_profiles_are_those_of_the_compute_instances(machine):
    split(machine, "1g.10gb", "1g.10gb+me")
    machine.prints("nvidia-smi mig -lgi", "Failed to display GPU instances: Insufficient Permissions\n", code=4)
    assert _mig.read("/", 5)[0]["instances"] == {"1g.10gb": 1}


def test_a_command_that_exits_with_0_and_creates_nothing_fails_the_change(machine):
    split(machine, "1g.10gb", "1g.10gb")
    machine.prints("nvidia-smi mig -i *", "")
    with pytest.raises(HostError, match=r"GPU 0 has 1 x 1g\.10gb, not 2 x 3g\.40gb"):
        _mig.change({0: {"3g.40gb": 2}}, _mig.read("/", 5), "/")


@pytest.mark.parametrize(
    ("gpus", "layout", "is_owed"),
    [
        (1, {"1g.10gb": 7}, False),
        (2, [{"gpus": 0, "profiles": {"7g.80gb": 1}}], False),
        (1, {"7g.80gb": 1}, True),
        (2, [{"gpus": "all", "profiles": {}}], True),
    ],
)
@pytest.mark.parametrize("playbook", ["site", "validate"])
def test_a_node_does_not_owe_the_diagnostic_that_its_layout_rules_out(playbook, gpus, layout, is_owed):
    variables = {"nvidia_mig_layout": layout, "nvidia_validation_dcgm_diag_enabled": True, **ON}
    result = plan(survey(gpus=[H100] * gpus), scope=Scope(BY_NAME[playbook]), **variables)
    assert ("dcgm_diag" in result.checks, "dcgm_diag" in result.checks_on_host) == (is_owed, is_owed)
    assert is_owed or "MIG" in result.checks_left_out["dcgm_diag"]
