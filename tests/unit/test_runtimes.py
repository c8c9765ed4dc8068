import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.stack.plugins.module_utils import _runtimes
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import docker
from tests.builders import converged, holder, labelled_cluster, loaded, plan, runtime, survey

NO_CLUSTER = {"nvidia_cluster_enabled": False, "nvidia_dcgm_exporter_enabled": False}


def dockerd(config=None, **changes):
    fields = {"name": "docker", "version": "26.1.5", "config_path": "/etc/docker/daemon.json", "serves_kubelet": False}
    return runtime(config, **fields | changes)


def runtime_steps(result):
    return [step for step in result.steps if step.action in ("runtime", "unconfigure")]


def reasons(result):
    return [obstacle.reason for obstacle in result.obstacles]


@st.composite
def daemon_files(draw):
    optional = {
        "features": st.fixed_dictionaries({}, optional={"cdi": st.booleans(), "buildkit": st.booleans()}),
        "runtimes": st.dictionaries(st.sampled_from(["kata", "nvidia"]), st.just({"path": "/x"})),
        "default-runtime": st.just("kata"),
        "labels": st.lists(st.text(max_size=5), max_size=2),
    }
    config = draw(st.fixed_dictionaries({}, optional=optional))
    text = json.dumps(config, indent=draw(st.sampled_from([None, 2, "\t"])), ensure_ascii=False)
    text = draw(st.sampled_from(["", "\ufeff"])) + text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
    return draw(st.sampled_from([text, f"{text}\n", text.replace("{}", "{ }"), text, None, "", "\n"]))


@given(daemon_files(), st.booleans())
def test_dockers_keys_and_bytes_survive_and_twice_equals_once(text, as_default):
    edited, record = docker.configure(dockerd(text), None, as_default)
    before, after = (json.loads((each or "").lstrip("\ufeff").strip() or "{}") for each in (text, edited))
    assert (
        after
        == before
        | {"default-runtime": "nvidia"}
        | {
            "features": before.get("features", {}) | {"cdi": True},
            "runtimes": {"nvidia": {"path": "/usr/bin/nvidia-container-runtime"}} | before.get("runtimes", {}),
        }
        if as_default
        else after.get("default-runtime") == before.get("default-runtime")
    )
    assert docker.configure(dockerd(edited), record, as_default) == (edited, record)
    assert docker.unconfigure(dockerd(edited), record) == text


def test_what_someone_adds_to_dockers_file_later_outlives_our_removal():
    edited, record = docker.configure(dockerd(), None)
    config = json.loads(edited)
    config["runtimes"]["kata"] = {"path": "/x"}
    left = docker.unconfigure(dockerd(json.dumps(config, indent=4, sort_keys=True)), record)
    assert json.loads(left) == {"runtimes": {"kata": {"path": "/x"}}}


def test_a_diff_of_dockers_file_shows_no_password():
    found = dockerd('{"proxies": {"http-proxy": "http://me:hunter2@proxy"}}')
    (step,) = runtime_steps(plan(survey(runtimes=[found]), **NO_CLUSTER))
    assert "nvidia" in step.details["diff"]
    assert "hunter2" not in step.details["diff"]


@pytest.mark.parametrize(
    ("found", "activate", "disruption"),
    [
        (dockerd(), "restart", "restart"),
        (dockerd(containers_at_risk=2, restart_keeps_containers=False), "restart", "reboot"),
        (dockerd(version="28.2.0", loaded=loaded(cdi=True), restart_keeps_containers=False), "reload", "none"),
        (dockerd(version="20.10.24"), "reload", "none"),
        # Another tool has undone our edit.
        (runtime(loaded=loaded("nvidia", cdi=True)), "none", "none"),
    ],
)
def test_how_a_runtime_comes_to_read_its_files(found, activate, disruption):
    (step,) = runtime_steps(plan(survey(runtimes=[found]), **NO_CLUSTER))
    assert (step.arguments["activate"], str(step.disruption)) == (activate, disruption)


def test_dockers_containers_defer_a_restart_that_would_stop_them():
    facts = survey(runtimes=[dockerd(containers_at_risk=2, restart_keeps_containers=False)])
    assert plan(facts, nvidia_rollout_max_disruption="reboot", **NO_CLUSTER).workloads == ["2 container(s) of Docker"]


@pytest.mark.parametrize(
    ("found", "reason", "words"),
    [
        (dockerd('{\n"a": 1,\n}'), "runtime_config_invalid", "daemon.json does not parse"),
        (runtime(related_files={"/etc/a.toml": "\n["}), "runtime_config_invalid", "/etc/a.toml does not parse"),
        (runtime('disabled_plugins = ["cri"]'), "runtime_config_invalid", "disables the CRI plugin"),
        (runtime('disabled_plugins = ["cri"]', loaded=None), "cdi_off", "does not say over CRI"),
        (runtime(name="k3s"), "cdi_off", "k3s's containerd 1.7.24 cannot use CDI"),
        (runtime(name="rke2", version="2.1.0", related_files={"/a.tmpl": ""}), "runtime_config_invalid", "/a.tmpl"),
    ],
)
def test_blockers_on_a_dra_node(found, reason, words):
    (obstacle,) = plan(survey(runtimes=[found])).obstacles
    assert obstacle.reason == reason
    assert words in obstacle.message


def test_removal_is_refused_while_dra_or_someone_elses_default_needs_the_toolkit():
    facts = converged()
    assert reasons(plan(facts, labelled_cluster(), nvidia_toolkit_state="absent")) == ["cdi_off"]
    facts["runtimes"] = [runtime(loaded=loaded("nvidia", default="nvidia"))]
    assert reasons(plan(facts, nvidia_toolkit_state="absent", **NO_CLUSTER)) == ["runtime_config_invalid"]


def test_removal_waits_for_gpu_containers():
    facts = converged()
    facts["driver"]["holders"] = [holder(in_container=True)]
    assert reasons(plan(facts, nvidia_toolkit_state="absent", **NO_CLUSTER)) == ["busy"]


def test_an_old_reader_gets_a_spec_that_it_can_read():
    facts = converged(survey(runtimes=[runtime(None, name="podman", version="4.9.3", loaded=loaded(cdi=True))]))
    assert any("--feature-flag no-additional-gids" in text for text in facts["files"].values())


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ("", [], "/run/containerd/containerd.sock"),
        ("containerRuntimeEndpoint: 'unix:///run/a.sock'\r\n# containerRuntimeEndpoint: b", [], "/run/a.sock"),
        ('{"containerRuntimeEndpoint": "unix:///run/a.sock", "b": 1}', [], "/run/a.sock"),
        ("containerRuntimeEndpoint: /run/a.sock", ["--container-runtime-endpoint=unix:///run/b.sock"], "/run/b.sock"),
    ],
)
def test_the_kubelets_socket(tmp_path, config, flags, expected):
    (tmp_path / "config").write_text(config)
    assert _runtimes._kubelet_endpoint(["kubelet", "--config", str(tmp_path / "config"), *flags]) == expected
