"""Measures servers side by side: they take turns at the same work, so that the machine's moods hit all."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from bench.report import Row
from bench.servers import Server

# Longer than the gateway waits before it writes records and counters.
SETTLE_SECONDS = 0.5


@dataclass
class Costs:
    """One server's CPU time and work in each round."""

    seconds: list[float] = field(default_factory=list)
    units: list[int] = field(default_factory=list)

    @property
    def microseconds_each(self) -> float:
        return sum(self.seconds) / sum(self.units) * 1e6

    @property
    def by_round(self) -> list[float]:
        return [seconds / units for seconds, units in zip(self.seconds, self.units, strict=True)]


def take_turns(subjects: Sequence[tuple[Server, Callable[[], int]]], rounds: int) -> list[Costs]:
    """Each server comes with what loads it for one turn and returns the units of work done.

    A turn's cost runs until the same server's next turn, so it includes what is written later.
    """
    costs = [Costs() for _ in subjects]
    marks: list[list[float]] = [[] for _ in subjects]
    for _ in range(rounds):
        for (server, turn), cost, marked in zip(subjects, costs, marks, strict=True):
            marked.append(server.cpu_seconds())
            cost.units.append(turn())
    time.sleep(SETTLE_SECONDS)
    for (server, _turn), cost, marked in zip(subjects, costs, marks, strict=True):
        if not all(cost.units):
            raise RuntimeError("a server did no work in its turn")
        marked.append(server.cpu_seconds())
        cost.seconds = [after - before for before, after in pairwise(marked)]
    return costs


def ratio_row(name: str, own: Costs, other: Costs, against: str, target: float | None = None) -> Row:
    """The ratio over all rounds, and the range of the rounds' own ratios."""
    ratio = own.microseconds_each / other.microseconds_each
    ratios = [one / another for one, another in zip(own.by_round, other.by_round, strict=True)]
    measured = (
        f"{ratio:.2f}x {against} ({min(ratios):.2f}-{max(ratios):.2f}; "
        f"{own.microseconds_each:.1f} us against {other.microseconds_each:.1f})"
    )
    return (
        Row(name, measured, "", None)
        if target is None
        else Row(name, measured, f"<= {target}x", ratio <= target)
    )
