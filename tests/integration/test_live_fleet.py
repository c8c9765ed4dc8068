"""A fleet that is already converged. Each test leaves it so."""

import json
import re

import pytest

from lab import client, layout
from lab.shell import wait_for
from tests import watch
from tests.harness import (
    GATE,
    NAMESPACE,
    NEWEST_580,
    OFF_BY_DEFAULT,
    OLDER_580,
    end_job,
    host_state,
    loaded_driver,
    our_labels,
    packages,
    play,
    reboot,
    restart_dra_plugin,
    start_job,
    start_lab,
)

SECRET = "hunter2"
REGISTRY = f'[plugins."io.containerd.grpc.v1.cri".registry.configs."example.com".auth]\npassword = "{SECRET}-a"\n'


@pytest.fixture(scope="module")
def sinks(tmp_path_factory):
    """Gets the log, the reports and the temporary files of the first run."""
    return tmp_path_factory.mktemp("s")  # a short name, as Ansible puts sockets there


@pytest.fixture(scope="module", autouse=True)
def first_run(sinks, tmp_path_factory):
    """With a secret in every input that can hold one."""
    start_lab("gpu1,count=2", "gpu2,count=2", "gpu3")
    client.ssh("gpu1", "cat >> /etc/containerd/config.toml", stdin=REGISTRY)
    client.ssh("gpu1", "sed -i -f - /etc/apt/sources.list.d/*.sources", stdin=f"s|http://|http://me:{SECRET}-b@|")
    kubeconfig = tmp_path_factory.mktemp("input") / "kubeconfig"
    kubeconfig.write_text(layout.KUBECONFIG.read_text().replace("https://", f"https://me:{SECRET}-c@"))
    hosts = {
        "gpu1": {"nvidia_driver_repo_key": f"{layout.REPOSITORY_URL}/cuda/key.asc?token={SECRET}-d"},
        "down": {"ansible_host": "127.0.0.1", "ansible_port": 9},
    }
    return play(
        "site",
        "-vvv --diff",
        hosts=hosts,
        env={"TMPDIR": str(sinks), "ANSIBLE_LOCAL_TEMP": str(sinks), "ANSIBLE_LOG_PATH": str(sinks / "log")},
        nvidia_report_dir=str(sinks),
        nvidia_cluster_kubeconfig=str(kubeconfig),
        nvidia_driver_version=OLDER_580,
    )


def cordoned(node):
    return client.get(f"node {node}")["spec"].get("unschedulable", False)


def test_one_unreachable_host_does_not_stop_the_others(first_run):
    assert first_run.statuses == {"gpu1": "ready", "gpu2": "ready", "gpu3": "ready", "down": "unreachable"}


def test_no_secret_reaches_any_sink(first_run, sinks):
    refused = play(
        "plan",
        "--limit gpu1 -vvv --diff",
        nvidia_driver_repo_key=f"{layout.REPOSITORY_URL}/no-key.asc?token={SECRET}-e",
        nvidia_dcgm_exporter_env={"API_TOKEN": f"{SECRET}-f"},
    )
    assert refused.outcome("gpu1") == ("blocked", "repository_unreachable")
    files = {path.name: path.read_text(errors="replace") for path in sinks.rglob("*") if path.is_file()}
    assert {"log", "report.json", "report.html", "junit.xml"} <= files.keys()
    texts = files | {
        "output": first_run.output + refused.output + str(refused.report),
        "journal": client.ssh("gpu1", "journalctl --output=export --all | tr -cd '[:print:]\\n'"),
        "host's files": client.ssh("gpu1", f"grep -rs {SECRET} /var/lib/gpufleet /var/log/{{apt,dpkg*}} /tmp || true"),
        "cluster": client.kubectl("get nodes,events,leases --all-namespaces -o yaml"),
    }
    assert {name: found for name, text in texts.items() if (found := re.findall(f".{{,80}}{SECRET}-.", text))} == {}
    assert "Invoked with" in texts["journal"]
    assert SECRET in client.ssh("gpu1", "cat /etc/containerd/config.toml")
    play("site", "--limit gpu1").succeeded()  # back to the usual key


def test_a_converged_run_keeps_the_version_with_one_module_call_a_host():
    run = play("site", "-vvv").succeeded()
    assert (run.changed, loaded_driver("gpu1")) == (0, OLDER_580)
    calls = re.findall(r"Using module file \S+/(\w+)\.py", run.output)
    assert calls == ["_survey_and_confirm"] * 3
    assert play("plan").succeeded().statuses == {"gpu1": "ready", "gpu2": "ready", "gpu3": "ready"}


def test_a_converged_run_still_finds_a_new_fault_and_takes_it_out_of_the_proof():
    client.set_fault("gpu1", "ecc")
    run = play("site", "--limit gpu1")
    proof = client.ssh("gpu1", "cat /var/lib/gpufleet/proof.json")
    client.clear_faults("gpu1")
    assert list(run.failures("gpu1")) == ["health"]
    assert "health" not in json.loads(proof)["checks"]


def test_each_fault_fails_its_own_check():
    rounds = (
        {"gpu1": ("ecc", "health", "GPU 1: uncorrected ECC"), "gpu2": ("lost-gpu", "driver", "0000:23:00.0"),
         "gpu3": ("cuda-wrong", "cuda", "GPU 1: the kernel gave a wrong result")},
        {"gpu1": ("smi-hang", "driver", "did not answer within 3 s"), "gpu2": ("cuda-hang", "cuda", "within 3 s"),
         "gpu3": ("missing-series", "metrics", "no series for GPU 1")},
        {"gpu1": ("xid", "health", "GPU 1: Xid 119"), "gpu2": ("remap-failed", "health", "row remapping failed"),
         "gpu3": ("fabric", "fabric", "GPU 1: fabric state In Progress")},
    )  # fmt: skip
    client.kubectl(f"taint node gpu1 {GATE}")
    for faults in rounds:
        for node, (fault, _, _) in faults.items():
            client.set_fault(node, fault, gpu=1)
        run = play("validate", nvidia_validation_command_timeout=3, nvidia_validation_timeout=4)
        for node, (_, check, words) in faults.items():
            client.clear_faults(node)
            assert run.outcome(node) == ("failed", "check_failed")
            assert list(run.failures(node)) == [check]
            assert words in run.host(node)["checks"][check]["message"]
        assert client.get("node gpu1")["spec"]["taints"]
    play("validate").succeeded()
    assert "taints" not in client.get("node gpu1")["spec"]


def test_a_mismatch_a_stale_spec_and_an_empty_slice_each_fail_their_own_check():
    client.ssh("gpu1", f"echo {NEWEST_580} > /sys/module/nvidia/version")
    client.ssh("gpu2", f"sed -i s/{OLDER_580}/570.86.15/ /var/run/cdi/nvidia.yaml")
    client.set_fault("gpu3", "empty-slice")
    restart_dra_plugin("gpu3")
    run = play("validate", nvidia_validation_timeout=5)
    client.ssh("gpu1", f"echo {OLDER_580} > /sys/module/nvidia/version")
    client.ssh("gpu2", f"sed -i s/570.86.15/{OLDER_580}/ /var/run/cdi/nvidia.yaml")
    client.clear_faults("gpu3")
    restart_dra_plugin("gpu3")

    found = [run.failures(node) for node in ("gpu1", "gpu2", "gpu3")]
    assert [list(each) for each in found] == [["driver"], ["toolkit"], ["dra"]], found
    assert f"version mismatch: the loaded module is {NEWEST_580}" in found[0]["driver"]
    assert "no library of the loaded driver" in found[1]["toolkit"]
    assert "ResourceSlice" in found[2]["dra"]
    play("validate").succeeded()


def test_a_claim_that_is_not_prepared_fails_the_workload_check_which_cleans_up():
    client.set_fault("gpu1", "unprepared")
    run = play("validate", "--limit gpu1", nvidia_validation_timeout=5)
    client.clear_faults("gpu1")
    assert list(run.failures("gpu1")) == ["workload"]
    assert "prepare" in run.failures("gpu1")["workload"].lower()
    assert play("validate", "--limit gpu1").checks("gpu1")["workload"] == "pass"
    assert client.get(f"pods,resourceclaims -n {NAMESPACE} -l gpufleet.stack/component=validation") == []


def test_validate_takes_no_gpu_from_a_job():
    start_job("train", "gpu1", gpus=2)
    run = play("validate", "--limit gpu1").succeeded()
    end_job("train")
    skipped = {name for name, status in run.checks("gpu1").items() if status == "skip"}
    assert skipped - OFF_BY_DEFAULT == {"fabric", "cuda", "workload"}


def test_a_claim_that_has_no_pod_keeps_the_test_pod_off_a_closed_node():
    claim, _ = client.job("kept", "gpu1", gpus=2)
    held = [{"request": "gpu", "driver": "gpu.nvidia.com", "pool": "gpu1", "device": f"gpu-{gpu}"} for gpu in (0, 1)]
    status = json.dumps({"status": {"allocation": {"devices": {"results": held}}}})
    client.create(claim)
    client.kubectl(f"patch resourceclaim kept --subresource status --type merge -p '{status}'")
    client.kubectl("cordon gpu1")
    run = play("validate", "--limit gpu1", nvidia_validation_timeout=20)
    client.kubectl("uncordon gpu1")
    client.kubectl("delete resourceclaim kept")
    assert run.checks("gpu1")["workload"] == "skip", run.output


def test_what_an_interrupted_workload_check_left_is_swept_away():
    start_job("leftover", "gpu1", gpus=2, namespace=NAMESPACE, image="example.com/cuda-sample:unpullable")
    client.kubectl(f"label -n {NAMESPACE} pod/leftover resourceclaim/leftover gpufleet.stack/component=validation")
    assert play("validate", "--limit gpu1").checks("gpu1")["workload"] == "pass"
    assert client.get(f"pods,resourceclaims -n {NAMESPACE} -l gpufleet.stack/component=validation") == []


def test_roles_follow_their_own_conditions(request):
    run = play(request.path.with_name("conditional_roles.yml"), "--limit gpu1,gpu2 --tags mine").succeeded()
    assert (run.checks("gpu1")["toolkit"], run.checks("gpu1")["health"]) == ("pass", "skip")
    assert (run.checks("gpu2")["toolkit"], run.checks("gpu2")["health"]) == ("skip", "pass")


def test_an_upgrade_defers_busy_nodes_and_respects_anothers_cordon():
    start_job("train", "gpu1")
    client.ssh("gpu2", "systemd-run --unit=notebook bash -c 'exec sleep 600 3</dev/nvidia0'")
    client.kubectl("cordon gpu3")
    agent = "[Service]\nExecStart=bash -c 'exec sleep 600 3</dev/nvidiactl'\n"
    client.ssh(
        "gpu3", "cat > /run/systemd/system/agent.service; systemctl start agent; modprobe nvidia_peermem", stdin=agent
    )
    before = host_state("gpu1"), host_state("gpu2")

    run = play("site", nvidia_driver_version=NEWEST_580, nvidia_driver_services="agent")

    assert run.code != 0
    assert run.statuses == {"gpu1": "deferred", "gpu2": "deferred", "gpu3": "ready"}
    assert run.host("gpu1")["plan"]["workloads"] == ["pod default/train"]
    assert "notebook.service" in run.host("gpu2")["message"]
    assert (host_state("gpu1"), host_state("gpu2")) == before
    assert (cordoned("gpu1"), cordoned("gpu3"), loaded_driver("gpu3")) == (False, True, NEWEST_580)

    end_job("train")
    client.ssh("gpu2", "systemctl stop notebook")
    client.ssh("gpu3", "test -d /sys/module/nvidia_peermem && systemctl is-active agent && systemctl stop agent")
    client.kubectl("uncordon gpu3")
    pools = [{"name": "rest", "default": True, "version": NEWEST_580}]
    play("site", "--limit gpu1,gpu3", nvidia_driver_pools=pools).succeeded()
    assert client.get("node gpu3")["metadata"]["labels"]["gpufleet.stack/driver-pool"] == "rest"
    assert (cordoned("gpu1"), loaded_driver("gpu1"), our_labels("gpu1")) == (
        False,
        NEWEST_580,
        {"dra", "dcgm-exporter"},
    )


def test_a_node_that_fails_its_proof_even_after_the_rollback_stays_closed_until_a_later_run_proves_it():
    client.set_fault("gpu1", "cuda-wrong")
    run = play("site", "--limit gpu1", nvidia_driver_version=OLDER_580)
    assert (run.outcome("gpu1"), loaded_driver("gpu1")) == (("failed", "rollback_unproven"), NEWEST_580)
    assert "wrong result" in client.get("node gpu1")["metadata"]["annotations"]["gpufleet.stack/closed"]
    # Neither a run that was asked for something else, nor one whose checks a job keeps from running, opens it.
    play("site", "--limit gpu1 --tags nvidia_dcgm_exporter")
    client.ssh("gpu1", "systemd-run --unit=burn-in bash -c 'exec sleep 600 3</dev/nvidia0 4</dev/nvidia-uvm'")
    busy = play("site", "--limit gpu1")
    client.ssh("gpu1", "systemctl stop burn-in")
    client.clear_faults("gpu1")
    assert (busy.checks("gpu1")["cuda"], cordoned("gpu1")) == ("skip", True)

    play("site", "--limit gpu1").succeeded()
    assert (cordoned("gpu1"), our_labels("gpu1")) == (False, {"dra", "dcgm-exporter"})


def test_a_node_that_is_rolled_back_is_proven_and_opened():
    client.set_fault("gpu2", "dkms", 595)
    run = play("site", "--limit gpu2", nvidia_driver_branch=595)
    client.clear_faults("gpu2")
    assert (run.outcome("gpu2"), run.checks("gpu2")["workload"]) == (("failed", "rolled_back"), "pass")
    assert (cordoned("gpu2"), loaded_driver("gpu2")) == (False, OLDER_580)


def test_a_new_dra_version_reaches_only_idle_nodes():
    def plugin_version(node):
        (pod,) = client.get(
            f"pods -n {NAMESPACE} -l app=nvidia-dra-driver-kubelet-plugin --field-selector spec.nodeName={node}"
        )
        return pod["spec"]["containers"][0]["image"].rpartition(":")[2]

    start_job("train", "gpu1")
    run = play("site", "--limit gpu1,gpu2", nvidia_dra_version="v0.4.1")
    end_job("train")
    assert run.statuses == {"gpu1": "deferred", "gpu2": "ready"}
    assert [plugin_version(node) for node in ("gpu1", "gpu2", "gpu3")] == ["v0.5.1", "v0.4.1", "v0.5.1"]
    play("site").succeeded()
    assert [plugin_version(node) for node in ("gpu1", "gpu2", "gpu3")] == ["v0.5.1"] * 3


def test_drift_is_repaired_and_tags_choose_the_roles():
    client.ssh("gpu1", "systemctl stop nvidia-persistenced; rm /var/run/cdi/nvidia.yaml")
    client.ssh("gpu2", "apt-get remove -qy nvidia-container-toolkit")
    client.kubectl("delete deviceclass mig.nvidia.com")

    run = play("site", "--tags nvidia_driver").succeeded()
    assert run.statuses == {"gpu1": "pending", "gpu2": "pending", "gpu3": "ready"}
    assert client.succeeds("gpu1", "systemctl is-active nvidia-persistenced && ! test -e /var/run/cdi/nvidia.yaml")

    assert set(play("site").succeeded().statuses.values()) == {"ready"}
    assert "nvidia-container-toolkit" in packages("gpu2")
    assert client.get("deviceclass mig.nvidia.com")


def test_the_stack_returns_after_a_reboot_and_is_proven_again():
    reboot("gpu2")
    run = play("site", "--limit gpu2").succeeded()
    assert run.changed == 0
    assert "earlier" not in run.host("gpu2")["checks"]["cuda"]["message"]


def test_a_node_closes_itself_for_a_fatal_xid_and_repair_opens_it_on_proof():
    play("site", "--limit gpu2", **watch.WATCHED).succeeded()
    client.set_fault("gpu2", "xid")
    wait_for("the cordon", lambda: cordoned("gpu2"), 2 * watch.INTERVAL)
    assert play("repair", "--limit gpu2").outcome("gpu2") == ("ready", "repaired")
    assert (watch.check("gpu2")["state"], cordoned("gpu2")) == ("fine", False)
    client.clear_faults("gpu2")


def test_the_public_modules_work_in_a_users_tasks(request):
    play(request.path.with_name("public_modules.yml"), "--limit gpu3").succeeded()
    assert client.get("node gpu3")["metadata"]["labels"]["example.com/rack"] == "7"
    assert client.get(f"configmap notes -n {NAMESPACE}")["data"] == {"text": "a: 'b'\n🚀"}
