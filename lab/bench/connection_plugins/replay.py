"""A connection that answers every module with one recorded survey, so that a thousand hosts need no machines."""

import hashlib
import json
from pathlib import Path

from ansible.errors import AnsibleError
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: replay
short_description: Replays a survey
description: Replays a survey under each host's own name.
author: The gpufleet.stack authors
options:
  survey:
    description: The file with the survey.
    vars: [{name: replay_survey}]
  host:
    description: The name to give it.
    vars: [{name: inventory_hostname}]
extends_documentation_fragment: [connection_pipelining]
"""


class Connection(ConnectionBase):  # type: ignore[misc]
    transport = "replay"
    has_pipelining = True

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        if b"gpufleet.stack.gpu_facts" not in (in_data or b""):
            raise AnsibleError("Only the survey is recorded.")
        survey, name = json.loads(Path(self.get_option("survey")).read_text()), self.get_option("host")
        survey |= {"hostname": name, "machine_id": hashlib.md5(name.encode()).hexdigest(), "system_uuid": ""}
        return 0, json.dumps({"ansible_facts": {"gpufleet": survey}}).encode(), b""

    def put_file(self, in_path: str, out_path: str) -> None:
        raise AnsibleError("Replaying needs pipelining.")

    fetch_file = put_file

    def _connect(self) -> None:
        pass

    def close(self) -> None:
        pass
