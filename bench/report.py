"""The table that every benchmark reports in."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

VERDICTS = {True: "met", False: "MISSED", None: ""}


@dataclass(frozen=True)
class Row:
    name: str
    measured: str
    target: str
    met: bool | None  # None for a figure that has no target.


def percentile(values: Iterable[float], percent: int) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]


def print_rows(rows: Iterable[Row]) -> None:
    lines = [(row.name, row.measured, row.target, VERDICTS[row.met]) for row in rows]
    print_table([("benchmark", "measured", "target", ""), *lines])


def print_table(lines: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip(), flush=True)
