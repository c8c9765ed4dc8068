import json

import pytest
import yaml

from ansible_collections.gpufleet.stack.plugins.plugin_utils._kube import connection
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.conversion import convert
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.roles import ROLES
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.specs import SPECS
from lab import awx as stand_in
from lab.layout import CHECKOUT
from lab.shell import run
from tests.awx import EXAMPLE, TOOLS, load, named, survey_of
from tests.harness import play

TEMPLATES = ("plan", "provision", "validate", "maintain", "repair", "burn in", "uninstall", "status", "pause", "resume")
WITHOUT_SURVEY = ("status", "resume")
WORKFLOW = "plan, approve, provision"


@pytest.fixture(scope="module")
def awx():
    """The real modules have checked their arguments, and the stand-in the surveys and the playbooks' names."""
    with stand_in.serving() as server:
        assert stand_in.TOKEN not in load(server, "-vvv").succeeded().output
        yield server


def test_the_templates_have_the_credentials_and_ignore_the_inventorys_kubeconfig(awx):
    assert [item["name"] for item in awx.find("job_templates")] == [f"GPU fleet: {name}" for name in TEMPLATES]
    for item in awx.find("job_templates"):
        credentials = {awx.objects[number]["name"] for number in awx.parts[f"{item['url']}credentials/"]}
        assert credentials == {"SSH key", "Cluster token"}
        assert json.loads(item["extra_vars"]) == {"nvidia_awx_job_slices": 1, "nvidia_cluster_kubeconfig": ""}
        assert item["survey_enabled"] != item["name"].endswith(WITHOUT_SURVEY)


def test_the_example_project_has_every_templates_playbook_where_awx_looks(awx):
    assert {item["playbook"] for item in awx.find("job_templates")} == stand_in.playbooks(EXAMPLE)


@pytest.mark.parametrize("name", [*(name for name in TEMPLATES if name not in WITHOUT_SURVEY), WORKFLOW])
def test_a_survey_asks_for_settings_and_passes_on_only_answers(awx, name):
    survey = survey_of(awx, name)
    needed = {"nvidia_uninstall_confirm": "true"} if name == "uninstall" else {}
    assert stand_in.survey_vars(survey, needed) == needed
    saved_in_the_editor = {"spec": [question | {"default": ""} for question in survey["spec"]]}
    assert stand_in.survey_vars(saved_in_the_editor, needed) == needed
    for question in survey["spec"]:
        variable = question["variable"]
        assert set(SPECS[variable].get("choices", [])) <= {*question.get("choices", []), "auto"}
        for answer in question.get("choices", ["auto"]):
            assert isinstance(answer, str)
            convert(answer, SPECS[variable])


def test_provisioning_asks_for_every_switch_the_version_and_the_disruption(awx):
    asked = {question["variable"] for question in survey_of(awx, WORKFLOW)["spec"]}
    assert asked >= {"nvidia_driver_version", "nvidia_rollout_max_disruption", *(f"{role}_enabled" for role in ROLES)}
    assert survey_of(awx, "plan")["spec"] == survey_of(awx, "provision")["spec"] == survey_of(awx, WORKFLOW)["spec"]


def test_the_workflow_reaches_the_approval_after_a_failed_plan_and_provisions_only_if_approved(awx):
    nodes = awx.find(stand_in.NODES, workflow_job_template=named(awx, WORKFLOW)["id"])
    runs = {node["id"]: awx.objects[node["unified_job_template"]]["name"] for node in nodes}
    links = {
        (runs[node["id"]], kind, runs[child])
        for node in nodes
        for kind in stand_in.LINKS[stand_in.NODES]
        for child in awx.parts.get(f"{node['url']}{kind}/", [])
    }
    assert links == {
        ("GPU fleet: plan", "always_nodes", "Approve the plan"),
        ("Approve the plan", "success_nodes", "GPU fleet: provision"),
    }


def test_validate_is_scheduled_on_an_inventory_that_follows_the_cluster(awx):
    [schedule, of_repair], [source] = awx.find("schedules"), awx.find("inventory_sources")
    assert (schedule["unified_job_template"], schedule["enabled"]) == (named(awx, "validate")["id"], True)
    assert (of_repair["unified_job_template"], of_repair["enabled"]) == (named(awx, "repair")["id"], False)
    assert source["inventory"] == named(awx, "validate")["inventory"]
    assert (source["update_on_launch"], source["overwrite"]) == (True, True)
    assert awx.objects[source["credential"]]["name"] == "Cluster token"


def test_ansible_builder_takes_the_execution_environment_and_finds_the_collections_libraries(tmp_path):
    builder, libraries = TOOLS / "ansible-builder", (CHECKOUT / "requirements.txt").read_text()
    run(builder, "create", "--context", tmp_path, "--output-filename", "Containerfile", cwd=CHECKOUT)
    assert "ansible-core>=2.19" in (tmp_path / "Containerfile").read_text()
    assert (tmp_path / "_build/requirements.txt").read_text() == libraries
    found = run(builder, "introspect", CHECKOUT / "collections")
    assert all(library in found for library in libraries.split())


def test_the_action_group_has_the_modules_that_call_the_cluster():
    actions = {path.stem for path in (CHECKOUT / "plugins/action").glob("*.py") if "ClusterAction" in path.read_text()}
    assert set(yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["action_groups"]["cluster"]) == actions


def test_ansible_doc_shows_the_inventory_plugin():
    shown = json.loads(run(TOOLS / "ansible-doc", "--json", "-t", "inventory", "gpufleet.stack.nodes", cwd=CHECKOUT))
    assert shown["gpufleet.stack.nodes"]["doc"]["options"].keys() >= {"label_selector", "keyed_groups", "compose"}


@pytest.mark.parametrize("line", ["", "kubeconfig:", 'kubeconfig: ""'])
def test_the_inventory_plugin_takes_an_empty_kubeconfig_for_none_and_names_its_own_option(line, tmp_path):
    source, missing = tmp_path / "nodes.yml", tmp_path / "missing"
    source.write_text(f"\ufeffplugin: gpufleet.stack.nodes\r\n{line}\r\n")
    said = " ".join(play("render", inventory=source, env={"K8S_AUTH_KUBECONFIG": str(missing)}).output.split())
    assert f"There is no kubeconfig at {missing} " in said
    assert "set its own option kubeconfig" in said


def test_a_credentials_host_without_a_scheme_is_https(monkeypatch):
    monkeypatch.delenv("K8S_AUTH_KUBECONFIG", raising=False)
    monkeypatch.setenv("K8S_AUTH_HOST", " api.example.com:6443/ ")
    assert connection.connect("", "").server == "https://api.example.com:6443"
