"""Which tasks a host runs, and when: through ansible-playbook, in check mode, on replayed surveys."""

import json
import re

import pytest
import yaml

from ansible_collections.gpufleet.stack.plugins.plugin_utils._planning import task_order
from lab import layout
from tests.builders import converged, holder
from tests.harness import play

DRIVER, TOOLKIT = "gpufleet.stack.nvidia_driver", "gpufleet.stack.nvidia_toolkit"
OWN_TASK = {"name": "The user's task", "ansible.builtin.debug": {"msg": "reached by {{ inventory_hostname }}"}}


def host(*holders):
    facts = converged(nvidia_cluster_enabled=False)
    facts["driver"]["holders"] = list(holders)
    return facts


@pytest.fixture
def run(tmp_path):
    def replay(playbook, *options, **surveys):
        hosts = {}
        for name, recorded in surveys.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(recorded))
            hosts[name] = {"replay_survey": str(tmp_path / f"{name}.json")}
        if isinstance(playbook, dict):
            (tmp_path / "play.yml").write_text(yaml.dump([{"hosts": "gpu_nodes", "gather_facts": False, **playbook}]))
            playbook = tmp_path / "play.yml"
        return play(
            playbook,
            "--check",
            *options,
            hosts=hosts,
            inventory=None,
            env={"ANSIBLE_CONNECTION_PLUGINS": str(layout.CHECKOUT / "lab/bench/connection_plugins")},
            ansible_connection="replay",
            ansible_pipelining=True,
            ansible_python_interpreter="/usr/bin/python3",
            nvidia_cluster_enabled=False,
            nvidia_rollout_state_dir=str(tmp_path),
            nvidia_rollout_busy_nodes="wait",
            nvidia_driver_module_options={"NVreg_EnableMSI": 0},
        )

    return replay


@pytest.mark.parametrize("playbook", ["site", {"roles": [DRIVER]}], ids=["site", "role"])
def test_a_busy_host_takes_its_turn_last_wherever_it_is_listed(run, playbook):
    done = run(playbook, "--forks=1", a=host(holder()), b=host()).succeeded()

    assert re.findall(r"included: \S+/steps.yml for (\w+)", done.output) == ["b", "a"]


@pytest.mark.parametrize("option", ["--tags=mine", "--skip-tags=always"])
def test_a_role_skips_none_of_the_users_tasks(run, option):
    roles = [{"role": DRIVER, "when": "inventory_hostname != 'a'"}, TOOLKIT]
    playbook = {"roles": roles, "tasks": [OWN_TASK], "tags": ["mine"]}

    done = run(playbook, option, a=host(), b=host(), c=host()).succeeded()

    assert sorted(re.findall(r"reached by (\w+)", done.output)) == ["a", "b", "c"]


def test_a_roles_tag_without_its_prefix_is_refused_unless_it_may_be_the_users_own(run):
    ours = run("site", "--skip-tags=driver", a=host())
    assert "driver is not a tag; did you mean nvidia_driver?" in ours.host("a")["message"]

    theirs = run({"roles": [DRIVER], "tasks": [OWN_TASK | {"tags": ["driver"]}]}, "--tags=driver", a=host())
    assert "reached by a" in theirs.succeeded().output


def test_bad_settings_stop_a_role_whose_errors_are_ignored(run):
    role = {"role": DRIVER, "ignore_errors": True, "vars": {"nvidia_rollout_max_failures": "many"}}

    done = run({"roles": [role]}, a=host())

    assert (done.code, done.changed) == (2, 0), done.output
    assert "Bad settings" in done.output


@pytest.mark.parametrize("role", ["nvidia_driver", "nvidia_vgpu"])
def test_a_unit_is_disabled_while_the_users_package_still_has_it(role):
    order = list(task_order.actions(role))
    assert order.index("disable") < order.index("remove_own_package") < order.index("cleanup")


def test_a_condition_that_keeps_the_first_host_out_of_a_playbook_is_named(run, tmp_path):
    imported = {"import_playbook": "gpufleet.stack.site", "when": "inventory_hostname != 'a'"}
    (tmp_path / "outer.yml").write_text(yaml.dump([imported]))

    done = run(tmp_path / "outer.yml", a=host(), b=host())

    assert (done.code, "name the hosts in nvidia_hosts" in " ".join(done.output.split())) == (2, True), done.output
