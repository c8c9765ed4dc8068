"""Has a run take its packed modules from the directory in PACKED_MODULES, and leave them there for the next run."""

import hashlib
import os
from pathlib import Path

from ansible import constants
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "packed_modules"

    def v2_playbook_on_start(self, playbook):
        # Ansible goes by a module's name alone, and some tests run another copy of the collection.
        copy = hashlib.sha256(repr(constants.COLLECTIONS_PATHS).encode()).hexdigest()
        shared = Path(os.environ["PACKED_MODULES"], copy)
        shared.mkdir(exist_ok=True)
        Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache").symlink_to(shared)
