"""Lays out the plot of one measurement across the fleet: a dot for each node, in the order of their names."""

import math
from typing import NamedTuple

from .._model.measurements import in_words
from .document import Report

WIDTH, HEIGHT = 400, 170
LEFT, RIGHT, TOP, BOTTOM = 48, 392, 12, 160
# Each name takes about this much room. More outliers than these are named below the plot only.
LETTER, LINE, GAP, MOST_LABELS = 7, 12, 8, 6
LONGEST_LABEL = 22


class Dot(NamedTuple):
    x: float
    y: float
    # "pass", "warn", "fail" or "earlier".
    look: str
    node: str
    value: str


class Label(NamedTuple):
    x: float
    y: float
    text: str
    look: str


class Plot(NamedTuple):
    measurement: Report
    median: str
    radius: float
    dots: list[Dot]
    outliers: list[Dot]
    labels: list[Label]
    # By their height: the marks of the scale, and the lines of the median and the floor.
    ticks: dict[float, str]
    lines: dict[str, float]


def of(measurement: Report) -> Plot:
    name, values = measurement["name"], measurement["earlier"] | measurement["values"]
    marks = _marks(max(*values.values(), measurement["floor"] or 0, 1))

    def height(value: float) -> float:
        """The scale begins at zero, so that the noise of a healthy fleet looks as small as it is."""
        return round(BOTTOM - (BOTTOM - TOP) * value / marks[-1], 1)

    dots = []
    for index, node in enumerate(sorted(values)):
        look = measurement["outliers"].get(node, "pass" if node in measurement["values"] else "earlier")
        x = round(LEFT + (RIGHT - LEFT) * (index + 0.5) / len(values), 1)
        dots.append(Dot(x, height(values[node]), look, node, in_words(name, values[node])))
    outliers = sorted((dot for dot in dots if dot.node in measurement["outliers"]), key=lambda dot: -dot.y)
    return Plot(
        measurement=measurement,
        median=in_words(name, measurement["median"]),
        radius=3.5 if len(dots) <= 48 else 1.6,
        dots=[dot for dot in dots if dot not in outliers],
        outliers=outliers,
        labels=_labels(outliers[:MOST_LABELS]),
        ticks={height(mark): f"{mark:,g}" for mark in marks},
        lines={key: height(measurement[key]) for key in ("median", "floor") if measurement[key] is not None},
    )


def _marks(highest: float) -> list[float]:
    """Return round numbers from zero to just above the highest value."""
    unit = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if highest / (unit * factor) < 5)
    return [step * index for index in range(int(highest / step) + 2)]


def _labels(outliers: list[Dot]) -> list[Label]:
    """Put each name beside its dot, on the side that has more room. One that would cover another is left out."""
    labels: list[Label] = []
    for dot in outliers:
        text = dot.node if len(dot.node) <= LONGEST_LABEL else f"{dot.node[: LONGEST_LABEL - 1]}\N{HORIZONTAL ELLIPSIS}"
        half = LETTER * len(text) / 2
        x = round(dot.x + (half + GAP if dot.x < (LEFT + RIGHT) / 2 else -half - GAP), 1)
        is_in_the_way = (
            abs(x - each.x) < half + LETTER * len(each.text) / 2 and abs(dot.y - each.y) < LINE for each in labels
        )
        if not any(is_in_the_way):
            labels.append(Label(x, dot.y, text, dot.look))
    return labels
