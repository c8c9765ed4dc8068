import json
import re
import sys
from pathlib import Path

from docs.reference import reference
from lab.layout import CHECKOUT
from lab.shell import run


def test_the_variable_reference_is_current():
    assert (CHECKOUT / "docs/variables.md").read_text() == reference(), "run make docs"


def test_every_reason_code_is_documented():
    source = "".join(path.read_text() for path in (CHECKOUT / "plugins").rglob("*.py"))
    codes = set(re.findall(r'(?:Obstacle|Refusal|RunStopped)\(\s*"(\w+)"', source))
    assert codes
    assert codes - set(re.findall(r"`(\w+)`", (CHECKOUT / "docs/report.md").read_text())) == set()


def test_ansible_doc_shows_every_public_module_with_examples():
    names = [f"gpufleet.stack.{path.stem}" for path in (CHECKOUT / "plugins/modules").glob("[a-z]*.py")]
    shown = json.loads(run(Path(sys.executable).with_name("ansible-doc"), "--json", *names, cwd=CHECKOUT))
    assert all(name in shown[name]["examples"] for name in names)
