"""What the lab asks of the machine before it starts."""

import pytest

from lab import prerequisites
from lab.shell import LabError


def test_more_nodes_than_inotify_allows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(prerequisites, "INOTIFY_LIMIT", tmp_path / "limit")
    prerequisites.INOTIFY_LIMIT.write_text("128\n")

    prerequisites.check_room_for(10)
    with pytest.raises(LabError, match=r"Run: sysctl fs\.inotify\.max_user_instances="):
        prerequisites.check_room_for(11)
