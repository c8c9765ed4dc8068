"""What a Node's last checks have come to. It stands on the Node, so that the status needs no host."""

import json
from dataclasses import dataclass, field

from .cluster import Node
from .names import VERDICT_ANNOTATION

FORMAT = 1


@dataclass(frozen=True)
class Verdict:
    # When the checks ran, on which boot, and with which driver.
    time: str = ""
    boot: str = ""
    driver: str = ""
    # By check, why it has not passed: the code of its first finding, or that it was skipped.
    lacking: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return json.dumps({"format": FORMAT, **vars(self)}, sort_keys=True)


def of(node: Node) -> Verdict | None:
    noted = node.noted(VERDICT_ANNOTATION, vars(Verdict()))
    if not noted["time"]:
        return None
    return Verdict(
        noted["time"], noted["boot"], noted["driver"], {name: str(why) for name, why in noted["lacking"].items()}
    )
