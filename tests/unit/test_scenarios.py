"""Molecule skips a step whose file is missing, and still reports success."""

import pytest
import yaml

from lab.layout import CHECKOUT


@pytest.mark.parametrize("config", sorted(CHECKOUT.glob("molecule/*/molecule.yml")), ids=lambda path: path.parent.name)
def test_a_scenario_runs_exactly_the_test_directories_that_it_has(config):
    steps = [step.split() for step in yaml.safe_load(config.read_text())["scenario"]["test_sequence"]]
    verified = {step[1] for step in steps if step[0] == "verify"}
    assert verified == {path.parent.name for path in config.parent.glob("*/test_*.py")}
    assert all((config.parent / step[1]).is_file() for step in steps if step[0] == "side_effect")
