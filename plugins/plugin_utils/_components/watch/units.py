"""The watch's systemd units."""

from ....module_utils._components._nvidia_mig import MIG_AT_BOOT
from ....module_utils._components._nvidia_tuning import TUNING_AT_BOOT
from ....module_utils._system._systemd import unit_path
from ....module_utils._watch._names import AT_BOOT, COMMAND, SERVICE, TIMER
from ..._model import changes
from .. import boot_units

# A finding is no failure of the unit. At the level notice, a round with no news leaves nothing in the journal.
ONE_ROUND = """\
[Service]
Type=oneshot
SuccessExitStatus=1 2
SyslogIdentifier=gpufleet-check
SyslogLevel=notice
LogLevelMax=notice
"""
SERVICE_TEXT = f"""\
[Unit]
Description=Check the GPUs
After={AT_BOOT} nvidia-fabricmanager.service
StartLimitIntervalSec=0

{ONE_ROUND}ExecStart={COMMAND} --quiet
# The command has a shorter deadline of its own.
TimeoutStartSec=3600
TimeoutStopSec=5
"""
# Not after Fabric Manager, which may take minutes.
AT_BOOT_TEXT = f"""\
[Unit]
Description=Check the GPUs before the node takes work
Wants=network-online.target
After=network-online.target systemd-modules-load.service munge.service {MIG_AT_BOOT} {TUNING_AT_BOOT}
Before={" ".join(boot_units.SCHEDULERS)}
RefuseManualStart=yes

[Install]
WantedBy=multi-user.target

{ONE_ROUND}ExecStart={COMMAND} --boot
TimeoutStartSec=110
TimeoutStopSec=2
"""
TIMER_TEXT = """\
[Unit]
Description=Check the GPUs again and again

[Install]
WantedBy=timers.target

[Timer]
OnActiveSec=1
OnUnitActiveSec={interval}
AccuracySec=1
"""


def files(interval: int) -> dict[str, str]:
    texts = {SERVICE: SERVICE_TEXT, AT_BOOT: AT_BOOT_TEXT, TIMER: TIMER_TEXT.format(interval=interval)}
    return {unit_path(name): changes.HEADER + text for name, text in texts.items()}
