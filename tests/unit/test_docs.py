import json
import re
import sys
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.stack.plugins.module_utils._checks._health import READINGS
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.roles import COMPONENT_ROLES
from ansible_collections.gpufleet.stack.plugins.plugin_utils._model.specs import DEFAULTS
from docs.attributes import attributes
from docs.reference import reference
from lab.layout import CHECKOUT
from lab.shell import run
from tests import manual


def test_the_variable_reference_is_current():
    assert (CHECKOUT / "docs/variables.md").read_text() == reference(), "run make docs"


def test_the_types_of_the_settings_are_current():
    assert (CHECKOUT / "plugins/plugin_utils/_model/variables.py").read_text() == attributes(), "run make docs"


def test_every_code_of_a_finding_is_documented():
    source = "".join(
        path.read_text() for path in (CHECKOUT / "plugins").rglob("*.py") if "_importing" not in path.parts
    )
    codes = set(re.findall(r'\b(?:failed|warned|fault|warning|NotYet|_Fault|Event|_on)\(\s*(?:gpu, )?"(\w+)"', source))
    codes |= {reading.code for reading in READINGS}
    assert len(codes) > 50
    table = (CHECKOUT / "docs/report.md").read_text().partition("## Findings")[2]
    assert codes - set(re.findall(r"`(\w+)`", table)) == set()


def test_every_reason_code_is_documented():
    source = "".join(path.read_text() for path in (CHECKOUT / "plugins").rglob("*.py"))
    codes = set(re.findall(r'(?:Blocker|Busy|LacksDriver|Unfit|Refusal|RunStopped|NoRoom)\(\s*"(\w+)"', source))
    codes |= set(re.findall(r'reason="(\w+)"', source))
    assert codes
    assert codes - set(re.findall(r"`(\w+)`", (CHECKOUT / "docs/report.md").read_text())) == set()


@pytest.fixture(scope="module")
def shown():
    """By type and name, all that ansible-doc has on the collection. It fails on documentation that it cannot read."""
    ansible_doc = Path(sys.executable).with_name("ansible-doc")
    return json.loads(run(ansible_doc, "--metadata-dump", "gpufleet.stack", cwd=CHECKOUT))["all"]


def test_ansible_doc_shows_every_plugin_and_marks_the_private_ones(shown):
    undocumented = ("action", "doc_fragments", "module_utils", "plugin_utils")
    files = [path for path in CHECKOUT.glob("plugins/*/*.py") if path.parent.name not in undocumented]
    assert files
    for path in files:
        name = f"gpufleet.stack.{path.stem}"
        plugin = shown[path.parent.name.replace("modules", "module")][name]
        is_private = path.stem.startswith("_")
        assert plugin["doc"]["short_description"].startswith("Private") == is_private, name
        assert is_private or name in plugin["examples"]


def test_ansible_doc_shows_every_role_with_its_variables_and_marks_the_private_one(shown):
    roles = {f"gpufleet.stack.{path.name}": path for path in (CHECKOUT / "roles").iterdir()}
    assert shown["role"].keys() == roles.keys()
    for name, path in roles.items():
        entry = shown["role"][name]["entry_points"]["settings"]
        assert entry["short_description"].startswith("Private") == path.name.startswith("_"), name
        assert entry["options"].keys() == yaml.safe_load((path / "defaults/main.yml").read_text()).keys()


@pytest.mark.parametrize("role", COMPONENT_ROLES)
def test_the_example_in_a_roles_readme_has_the_role_on(role):
    (block,) = manual.blocks(CHECKOUT / "roles" / role / "README.md")
    (play,) = yaml.safe_load(block.text)
    assert play.get("vars", {}).get(f"{role}_enabled", DEFAULTS[f"{role}_enabled"]) in (True, "auto")
