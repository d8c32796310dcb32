"""What a benchmark reports, and how it is timed."""

import gc
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple


class Row(NamedTuple):
    """One line of the table. `met` is None where there is no target."""

    what: str
    result: str
    target: str = ""
    met: bool | None = None
    detail: str = ""


def seconds(work: Callable[[], Any]) -> float:
    """The wall time of one call."""
    gc.collect()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cpu_seconds(work: Callable[[], Any]) -> float:
    """What one call costs on all cores together."""
    gc.collect()
    began = time.process_time()
    work()
    return time.process_time() - began


def warm(work: Callable[[], Any], repeats: int = 5) -> float:
    """The median wall time, after one call to compile."""
    work()
    return median(seconds(work) for _ in range(repeats))


def side_by_side(
    ours: Callable[[], Any], baseline: Callable[[int], float], turns: int = 5
) -> tuple[float, float]:
    """Median times of warm calls that take turns, so that a drifting machine treats both alike.

    `baseline` times its own share of the work for the turn that it is given.
    """
    ours()
    pairs = [(baseline(turn), warm(ours, 1)) for turn in range(turns)]
    return median(mine for _, mine in pairs), median(theirs for theirs, _ in pairs)
