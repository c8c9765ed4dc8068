import json

import pytest

from lab import layout


@pytest.fixture
def report():
    """The report of the scenario's last run."""
    return json.loads((layout.OUTPUT / "reports/report.json").read_text())
