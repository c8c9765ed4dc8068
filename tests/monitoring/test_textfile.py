"""The watch's file for the node exporter, as Prometheus reads it."""

import pytest

from ansible_collections.gpufleet.stack.plugins.module_utils._checks import _results
from ansible_collections.gpufleet.stack.plugins.module_utils._command import _formats
from ansible_collections.gpufleet.stack.plugins.module_utils._watch import _outcome
from lab.shell import run

SICK = _outcome.of_checks({"health": _results.failed('odd "code"\\\n', "it is sick", "", gpus=["GPU-a", "GPU-b"])})


@pytest.mark.parametrize("outcome", [SICK, _outcome.of_checks({}), _outcome.saying(_outcome.UNKNOWN, "no reading")])
def test_promtool_finds_no_fault_in_it(promtool, outcome):
    assert run(promtool, "check", "metrics", stdin=_formats.for_prometheus(outcome)) == ""
