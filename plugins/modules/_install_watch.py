#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _install_watch
short_description: Private - put the code of gpufleet-check on the host, or take it away
version_added: 0.3.0
description:
  - Internal to the collection. It waits for a round of the watch that is going on.
author: The gpufleet.stack authors (!UNKNOWN)
options:
  sources:
    description:
      - By path below the code's directory, the text of each file.
      - With none, the code is deleted, and so are the Node's condition and what else the watch has written.
    type: dict
    required: true
"""

EXAMPLES = r"""
# Use the role nvidia_watch instead.
"""

import compileall
import contextlib
import os
import shutil
from http import HTTPStatus
from pathlib import Path

from ..module_utils._gpu import _seen_xids
from ..module_utils._system._process import HostError
from ..module_utils._system._secrets import UnloggedModule
from ..module_utils._watch import _config, _kubelet_login, _kubernetes, _lock, _outcome, _textfile
from ..module_utils._watch._names import CODE, COMMAND, CONDITION, CONFIG

DRAFT = f"{CODE}.new"


def install(sources: dict[str, str]) -> None:
    shutil.rmtree(DRAFT, ignore_errors=True)
    for name, text in sources.items():
        Path(DRAFT, name).parent.mkdir(parents=True, exist_ok=True)
        Path(DRAFT, name).write_text(text, encoding="utf-8")
    os.chmod(COMMAND, 0o755)
    compileall.compile_dir(DRAFT, ddir=CODE, quiet=2)
    shutil.rmtree(CODE, ignore_errors=True)
    os.rename(DRAFT, CODE)


def remove(module: UnloggedModule) -> None:
    leftovers = [COMMAND, _outcome.PATH, _seen_xids.PATH, _lock.PATH, CONFIG]
    _textfile.replace("", "")
    with contextlib.suppress(HostError):  # an earlier run has come this far
        config = _config.load()
        leftovers += filter(None, [config["textfile"]])
        if config["node"] and (fault := _remove_condition(config)):
            module.warn(f"the Node keeps its condition {CONDITION}, and {CONFIG} stays for the next try: {fault}")
            leftovers.remove(CONFIG)
    for path in leftovers:
        Path(path).unlink(missing_ok=True)
    for directory in (DRAFT, CODE):
        shutil.rmtree(directory, ignore_errors=True)


def _remove_condition(config: _config.Config) -> str:
    """Return why that has failed. A Node that is gone has no condition."""
    try:
        _kubernetes.Kubernetes(_kubelet_login.Login(config["kubeconfig"]), config["node"]).remove_condition()
    except HostError as error:
        is_gone = isinstance(error, _kubelet_login.Refused) and error.status == HTTPStatus.NOT_FOUND
        return "" if is_gone else str(error)
    return ""


def main() -> None:
    # Not for any secret: the sources would fill the journal.
    module = UnloggedModule(argument_spec={"sources": {"type": "dict", "required": True}})
    os.umask(0o022)
    try:
        with _lock.held(_lock.MODULES_WAIT):
            if module.params["sources"]:
                install(module.params["sources"])
            else:
                remove(module)
    except OSError as error:
        module.fail_json(msg=f"{error.filename} cannot be written: {error.strerror}")
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
