"""Two caches that spare a test's playbooks the work that Ansible repeats in every run. They change no result.

A module call first packs the module on the controller, and then compiles it on the node. In the lab that takes longer
than what the module does. Molecule's own playbooks, the demo and the benchmarks run without these caches.
"""

import tempfile
from pathlib import Path

from lab import client

HERE = Path(__file__).parent
_PACKED_MODULES = tempfile.TemporaryDirectory(prefix="packed-modules-")  # it is removed when pytest ends
# The environment of a playbook that shares its packed modules with the others.
ON_CONTROLLER = {"ANSIBLE_CALLBACK_PLUGINS": str(HERE / "callback_plugins"), "PACKED_MODULES": _PACKED_MODULES.name}


def put_on_node(node):
    packages = "/usr/lib/python3/dist-packages"
    script = (
        f"cat > {packages}/zip_bytecode.py && echo 'import zip_bytecode' > {packages}/zip_bytecode.pth"
        f" && python3 -m compileall -q {packages}/zip_bytecode.py && install -d -m 1777 /opt/zip-bytecode"
    )
    client.ssh(node, script, stdin=(HERE / "zip_bytecode.py").read_text())
