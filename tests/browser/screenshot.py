"""Takes the picture for the docs: PYTHONPATH=collections python -m tests.browser.screenshot docs/report.png"""

import sys
import tempfile
from pathlib import Path

from ansible_collections.gpufleet.stack.plugins.plugin_utils._report import page
from tests import reports
from tests.browser import chromium

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chromium.started(Path(directory)) as browser:
        path = Path(directory, "report.html")
        path.write_text(page.render(reports.example()), encoding="utf-8")
        browser.open(path)
        browser.screenshot(Path(sys.argv[1]))
