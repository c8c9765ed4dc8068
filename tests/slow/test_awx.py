"""Every template that the playbook awx loads, run through ansible-runner as AWX runs a job.

The tests follow one another.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import ansible_runner
import pytest
import yaml

from lab import awx as stand_in
from lab import client, layout
from lab.shell import run, write
from tests.awx import EXAMPLE, TOOLS, load, named, survey_of
from tests.harness import (
    FOR_ANSIBLE,
    NEWEST_580,
    OLDER_580,
    Run,
    cluster_state,
    copy_working_tree,
    host_state,
    least_privilege_kubeconfig,
    loaded_driver,
    make_git_repository,
    packages,
    start_lab,
)

NODES = ("gpu1", "gpu2")
WORKFLOW = "plan, approve, provision"
JOB_IDS = itertools.count(1)


@pytest.fixture(scope="module")
def awx():
    with stand_in.serving() as server:
        load(server).succeeded()
        yield server


@dataclass(kw_only=True)
class Job(Run):
    artifacts: dict


@dataclass
class Controller:
    awx: stand_in.Awx
    directory: Path
    credential: dict

    def environment(self, private):
        inherited = {name: value for name, value in os.environ.items() if name in ("LANG", "LC_ALL")}
        return inherited | {
            **self.credential,
            **FOR_ANSIBLE,
            "HOME": str(private),  # so there is no kubeconfig
            "AWX_PRIVATE_DATA_DIR": str(private),
            "ANSIBLE_COLLECTIONS_PATH": f"{self.directory}/requirements_collections:./collections",
            "ANSIBLE_HOST_KEY_CHECKING": "False",
            "ANSIBLE_INVENTORY_UNPARSED_FAILED": "True",
            "ANSIBLE_RETRY_FILES_ENABLED": "False",
        }

    def launch(self, name, inventory, *options, answers=None, survey=None, project="checkout", **extra_vars):
        """`extra_vars` are what a workflow or another load would add."""
        template, number = named(self.awx, name), next(JOB_IDS)
        private = self.directory / f"job-{number}"
        shutil.copytree(self.directory / project, private / "project", symlinks=True)
        write(private / "inventory/hosts", f"#!/usr/bin/env python3\nprint({json.dumps(inventory)!r})\n", 0o755)
        questions = survey_of(self.awx, survey or name) if template["survey_enabled"] else {"spec": []}
        answered = stand_in.survey_vars(questions, answers or {})
        config = ansible_runner.RunnerConfig(
            private_data_dir=str(private),
            playbook=template["playbook"],
            inventory=str(private / "inventory/hosts"),
            cmdline=" ".join(options),
            extravars=json.loads(template["extra_vars"]) | answered | extra_vars | {"awx_job_id": number},
            envvars=self.environment(private) | {"JOB_ID": str(number)},
            quiet=True,
        )
        config.prepare()
        for variable in ("KUBECONFIG", "PYTHONPATH"):
            config.env.pop(variable, None)
        job = ansible_runner.Runner(config)
        job.run()
        with job.stdout as output:
            text = output.read()
        assert self.credential["K8S_AUTH_API_KEY"] not in text
        stats = next((event["event_data"] for event in job.events if event["event"] == "playbook_on_stats"), None)
        report = private / "project/gpufleet-reports/report.json"
        assert stats, text
        changed, document = sum(stats["changed"].values()), json.loads(report.read_text()) if report.exists() else {}
        return Job(job.rc, text, changed, document, artifacts=stats.get("artifact_data", {}))

    def sync_inventory(self, source):
        project = self.directory / "own"
        command = [TOOLS / "ansible-inventory", "--list", "--export", "-i", project / source]
        env = self.environment(self.directory)
        env["ANSIBLE_COLLECTIONS_PATHS"] = env.pop("ANSIBLE_COLLECTIONS_PATH")
        return subprocess.run(
            command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )


def inventory_of(*names, **variables):
    """As AWX's script prints it. Its kubeconfig is one that no job has."""
    lab = yaml.safe_load(layout.INVENTORY.read_text())["gpu_nodes"]
    shared = lab["vars"] | {"nvidia_cluster_kubeconfig": "~/.kube/config", "nvidia_validation_timeout": 60}
    return {
        "all": {"children": ["gpu_nodes"]},
        "gpu_nodes": {"hosts": names, "vars": shared | {"nvidia_driver_version": OLDER_580} | variables},
        "_meta": {"hostvars": {name: lab["hosts"][name] for name in names}},
    }


@pytest.fixture(scope="module")
def controller(awx, tmp_path_factory):
    directory = tmp_path_factory.mktemp("awx")
    copy_working_tree(directory / "checkout")
    shutil.copytree(EXAMPLE, directory / "own")
    start_lab(*(f"{name},count=1" for name in NODES))
    kubeconfig = yaml.safe_load(Path(least_privilege_kubeconfig()).read_text())
    cluster = kubeconfig["clusters"][0]["cluster"]
    credential = {
        "K8S_AUTH_HOST": cluster["server"],
        "K8S_AUTH_API_KEY": kubeconfig["users"][0]["user"]["token"],
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": cluster["certificate-authority"],
    }
    return Controller(awx, directory, credential)


def test_check_mode_changes_nothing(controller):
    before = [host_state(node) for node in NODES], cluster_state()
    job = controller.launch("provision", inventory_of(*NODES), "--check", "--diff").succeeded()
    assert job.statuses == dict.fromkeys(NODES, "pending")
    assert job.artifacts["gpufleet_site"]["check_mode"]
    assert ([host_state(node) for node in NODES], cluster_state()) == before


def test_the_workflow_provisions_the_hosts_that_its_plan_does_not_block(controller):
    inventory = inventory_of(*NODES)
    inventory["_meta"]["hostvars"]["gpu2"]["nvidia_driver_version"] = "580.1.01"
    answers = {"nvidia_dcgm_exporter_enabled": "false", "nvidia_rollout_max_disruption": "restart"}
    plan = controller.launch("plan", inventory, answers=answers, survey=WORKFLOW)
    planned = plan.artifacts["gpufleet_plan"]["hosts"]
    assert (plan.code, planned["gpu1"]["status"], planned["gpu2"]["reason"]) == (2, "pending", "version_unavailable")

    job = controller.launch("provision", inventory, answers=answers, survey=WORKFLOW, **plan.artifacts)
    assert job.statuses == {"gpu1": "ready", "gpu2": "blocked"}, job.output
    assert {name: host["ok"] for name, host in job.artifacts["gpufleet_site"]["hosts"].items()} == {
        "gpu1": True,
        "gpu2": False,
    }
    assert not job.host("gpu1")["checks"]["metrics"]["on"]
    assert loaded_driver("gpu1") == OLDER_580  # the unanswered question has left the inventory's version


def test_two_slices_at_once_take_an_answered_version_and_keep_their_artifacts_apart(controller):
    def launch(node):
        answers = {"nvidia_driver_version": NEWEST_580, "nvidia_driver_enabled": "true"}
        return controller.launch("provision", inventory_of(node), answers=answers, nvidia_awx_job_slices=2)

    with ThreadPoolExecutor() as pool:
        first, second = (job.succeeded() for job in pool.map(launch, NODES))
    assert [loaded_driver(node) for node in NODES] == [NEWEST_580] * 2
    merged = (first.artifacts | second.artifacts).values()
    statuses = {name: host["status"] for part in merged for name, host in part["hosts"].items()}
    assert statuses == dict.fromkeys(NODES, "ready")
    assert [job.report["unlisted_nodes"] for job in (first, second)] == [None, None]
    assert "inventory lacks" not in first.output + second.output


def test_the_report_names_a_node_that_the_inventory_lacks_but_not_one_outside_the_limit(controller):
    settings = {"nvidia_driver_version": NEWEST_580}
    job = controller.launch("plan", inventory_of("gpu1", **settings)).succeeded()
    assert job.report["unlisted_nodes"] == job.artifacts["gpufleet_plan"]["unlisted_nodes"] == ["gpu2"]
    assert "leaves out: gpu2." in job.output
    job = controller.launch("plan", inventory_of(*NODES, **settings), "--limit gpu1").succeeded()
    assert job.report["unlisted_nodes"] == []


@pytest.fixture(scope="module")
def own_project(controller):
    """Its sync, which installs the collection from git. From here on, that copy comes first on the path."""
    source = shutil.copytree(controller.directory / "checkout", controller.directory / "source", symlinks=True)
    make_git_repository(source)
    project = controller.directory / "own"
    requirements = project / "collections/requirements.yml"
    write(requirements, requirements.read_text().replace("https://example.com/gpufleet/stack.git", f"file://{source}"))
    install = (TOOLS / "ansible-galaxy", "collection", "install", "-r", requirements)
    run(*install, cwd=project, env=controller.environment(controller.directory))
    assert (controller.directory / "requirements_collections/ansible_collections/gpufleet/stack/MANIFEST.json").exists()
    return project


def test_the_inventory_plugin_knows_gpu_nodes_and_refuses_a_misspelt_option(controller, own_project):
    client.kubectl("create -f -", stdin=json.dumps({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "cpu"}}))
    source = "plugin: gpufleet.stack.nodes\ngroups: {up: kubernetes_ready}\ncompose: {where: kubernetes_addresses}\n"
    write(own_project / "all.yml", source)
    listed = json.loads(controller.sync_inventory("all.yml").stdout)
    assert listed["gpu_nodes"]["hosts"] == listed["up"]["hosts"] == list(NODES)
    assert layout.node_address(2) in json.dumps(listed["_meta"]["hostvars"]["gpu2"]["where"])

    for option, cause in (("label_selecter: a", "has no option label_selecter"), ("label_selector: a in", "400")):
        write(own_project / "all.yml", f"{source}{option}\n")
        refused = controller.sync_inventory("all.yml")
        assert (refused.returncode, cause in " ".join(refused.stderr.split())) == (1, True), refused.stderr


def test_the_scheduled_job_of_an_own_project_picks_up_a_new_node(controller, own_project):
    client.kubectl("label node gpu1 example.com/gpu-pool=training")
    assert json.loads(controller.sync_inventory("inventory/nodes.yml").stdout)["gpu_nodes"]["hosts"] == ["gpu1"]
    client.kubectl("label node gpu2 example.com/gpu-pool=inference")
    inventory = json.loads(controller.sync_inventory("inventory/nodes.yml").stdout)
    assert (inventory["pool_training"]["hosts"], inventory["pool_inference"]["hosts"]) == (["gpu1"], ["gpu2"])

    inventory["all"]["vars"] = inventory_of(nvidia_driver_version="auto")["gpu_nodes"]["vars"]
    job = controller.launch("validate", inventory, project="own").succeeded()
    assert job.statuses == dict.fromkeys(NODES, "ready")
    assert job.artifacts["gpufleet_validate"]["hosts"].keys() == set(NODES)


def test_maintain_runs_a_file_of_the_own_project(controller, own_project):
    task = {"name": "Leave a mark", "ansible.builtin.copy": {"content": "", "dest": "/etc/patched"}}
    write(own_project / "tasks/patch.yml", yaml.safe_dump([task]))
    inventory = inventory_of(*NODES, nvidia_driver_version="auto", nvidia_maintain_tasks="tasks/patch.yml")
    answers = {"nvidia_rollout_max_disruption": "reboot"}
    job = controller.launch("maintain", inventory, "--limit gpu1", answers=answers, project="own").succeeded()
    assert job.artifacts["gpufleet_maintain"]["hosts"]["gpu1"]["status"] == "ready"
    assert [client.succeeds(node, "test -e /etc/patched") for node in NODES] == [True, False]


def test_pause_status_and_resume_name_the_job(controller, own_project):
    def launch(name, **more):
        return controller.launch(name, inventory_of(*NODES), project="own", **more).succeeded().output

    launch("pause", answers={"nvidia_rollout_reason": "latency alerts"})
    assert re.search(r"PAUSED by AWX job \d+ at \S+: latency alerts", launch("status"))
    assert "Resumed" in launch("resume")


def test_uninstall_runs_only_when_confirmed(controller, own_project):
    def launch(answer):
        answers = {"nvidia_uninstall_confirm": answer}
        return controller.launch("uninstall", inventory_of(*NODES), answers=answers, project="own")

    assert launch("false").outcome("gpu1") == ("blocked", "bad_settings")
    assert launch("true").succeeded().artifacts["gpufleet_uninstall"]["hosts"].keys() == set(NODES)
    assert [packages(node) for node in NODES] == [{}, {}]
