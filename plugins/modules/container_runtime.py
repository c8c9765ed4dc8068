#!/usr/bin/python
# Copyright (c) 2026 The gpufleet.stack authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: container_runtime
short_description: Install a container runtime's GPU configuration as a transaction
version_added: 0.1.0
description:
  - Has the runtime's own binary validate the text, replaces the file in one step, and restarts the runtime.
  - It then asks the live runtime whether it has CDI on and an C(nvidia) runtime.
    If it has not, or does not start, the earlier file is put back and the runtime is restarted on that.
  - It does nothing if the file has the text and the runtime has loaded it.
author: The gpufleet.stack authors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.stack._attributes
attributes:
  diff_mode:
    support: none
    details: The file may hold registry passwords.
options:
  name:
    description: The runtime. It must be running.
    type: str
    choices: [containerd]
    required: true
  content:
    description: The whole text of the configuration file that the runtime reads.
    type: str
    required: true
  replaces:
    description: The SHA-256 of the text from which O(content) was made. The task fails if the file has changed since.
    type: str
  timeout:
    description: Seconds that the runtime may take to come back.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: Install our containerd configuration, or keep the one that works
  gpufleet.stack.container_runtime:
    name: containerd
    content: "{{ lookup('ansible.builtin.template', 'config.toml.j2') }}"
"""

RETURN = r"""
path:
  description: The configuration file.
  returned: success
  type: str
  sample: /etc/containerd/config.toml
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _files, _runtime_transaction, _runtimes
from ..module_utils._process import HostError


def converge(module: AnsibleModule) -> None:
    name, content = module.params["name"], module.params["content"]
    runtime = next((runtime for runtime in _runtimes.find(with_config=True) if runtime["name"] == name), None)
    if not runtime:
        raise HostError(f"{name} is not running")
    path = runtime["config_path"]
    if runtime["config"] == content and not _runtimes.lacks(runtime["loaded"]):
        module.exit_json(changed=False, path=path)
    if module.params["replaces"] not in (None, _files.checksum(runtime["config"] or "")):
        raise HostError(f"{path} has changed since it was read, so it was left alone; run again")
    _runtime_transaction.validate(runtime, content)
    if not module.check_mode:
        _runtime_transaction.install(runtime, content, module.params["timeout"])
    module.exit_json(changed=True, path=path)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "choices": ["containerd"], "required": True},
            "content": {"type": "str", "required": True, "no_log": True},
            "replaces": {"type": "str"},
            "timeout": {"type": "int", "default": 120},
        },
        supports_check_mode=True,
    )
    try:
        converge(module)
    except HostError as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
