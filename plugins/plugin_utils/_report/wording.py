"""What the summary, the status and the page write in the same way."""

from .document import Report

# A small fleet gets a row for each node. A larger one is cut to fit the screen.
SMALL_FLEET = 20


def of_rollout(rollout: Report) -> str:
    state = rollout["cause"] or rollout["state"]
    return f"Rollout: {rollout['target']}: {rollout['done']} of {rollout['total']} done; {state}"


def aligned(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
