"""What a bifurcation diagram means: for one kernel, and across the draws of a batch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from meanfield.dynamics.frames import describe
from meanfield.stats.intervals import tails
from meanfield.steady.branches import Branches

_MOST_TOLD = 4
_LOSSES = {
    "period doubling": "starts to alternate from one round to the next",
    "oscillation": "starts to oscillate",
    "pitchfork": "merges smoothly with its mirror image",
    "crossing": "gives way to another",
}


def intervals(branches: Branches, least: int, most: float = np.inf) -> list[tuple[float, float]]:
    """Where in p the number of stable equilibria is from `least` to `most`."""
    inner = np.unique(branches.events.p)
    edges = np.array([0, *inner[np.diff(inner, prepend=0) > 1e-9], branches.end])
    rows = branches.at((edges[:-1] + edges[1:]) / 2)
    counts = np.bincount(rows.column, rows.stable, len(edges) - 1)
    found: list[tuple[float, float]] = []
    for (low, high), count in zip(pairwise(edges.tolist()), counts, strict=True):
        if least <= count <= most:
            found.append((found.pop()[0] if found and found[-1][1] == low else low, high))
    return found


def in_words(
    branches: Branches,
    name: str,
    parameter: Callable[[float], float],
    states: Sequence[str],
    subject: str = "",
) -> str:
    """Whether the outcome depends on the past, where it tips, and whether it can be tipped back.

    `subject` names the equations, where these words follow those on runs.
    """
    yes, no = "Hysteresis", "No hysteresis"
    if subject:
        yes, no = f"{subject} show hysteresis", f"{subject} show no hysteresis"

    def value(p: float) -> str:
        return f"{parameter(p):.6g}"

    def span(first: float, last: float) -> str:
        return f"{name} from {value(first)} to {value(last)}"

    several, none = intervals(branches, 2), intervals(branches, 0, 0)
    sentences = [
        f"{yes}: for {span(*ends)} there is more than one stable state, so where the network "
        "ends up depends on where it starts and has been."
        for ends in several
    ]
    if not several:
        number = "at most one" if none else "one"
        sentences = [f"{no}: there is {number} stable state for every {span(0, branches.end)}."]
    events = branches.events
    # Where a whole line of states is at rest, round-off makes many events at one value.
    turning = np.flatnonzero(events.borders_stable)
    places = np.column_stack([events.p[turning].round(9) + 0.0, events.from_below[turning]])
    _, place, repeats = np.unique(places, axis=0, return_inverse=True, return_counts=True)
    turning = turning[repeats[place] <= 2 * len(states)]
    if len(turning) > _MOST_TOLD:
        where = span(events.p[turning].min(), events.p[turning].max())
        sentences.append(f"For {where}, `bifurcations` has {len(turning)} changes of stable state.")
    for i in turning if len(turning) <= _MOST_TOLD else ():
        move = (
            f"{'Raising' if events.from_below[i] else 'Lowering'} {name} past {value(events.p[i])}"
        )
        state = describe(states, events.shares[i])
        if events.kind[i] != "fold":
            sentences.append(f"{move}, the state ({state}) {_LOSSES[events.kind[i]]}.")
            continue
        beyond = branches.at(events.p[i : i + 1] + (1e-9 if events.from_below[i] else -1e-9))
        ends = " or ".join(f"({describe(states, s)})" for s in beyond.shares[beyond.stable])
        sentences.append(f"{move} tips the network from ({state}) to {ends or 'no state of rest'}.")
    for first, last in several:
        if (first, last) == (0, branches.end):
            sentences.append(f"No value of {name} in this range leaves a single outcome.")
        elif first == 0 or last == branches.end:
            way, end = ("lowering", value(first)) if first == 0 else ("raising", value(last))
            sentences.append(f"Even {way} {name} to {end} does not force a single outcome.")
    sentences += [f"For {span(*ends)} no state is stable: it keeps moving." for ends in none]
    return " ".join(sentences)


def matched_folds(draws: Sequence[tuple[np.ndarray, np.ndarray]], level: float) -> pd.DataFrame:
    """Summarise each fold, from each draw's rising folds and whether raising meets them.

    A draw may lose either fold of a loop beyond an end of the range, so each direction is counted
    on its own, in the order in which a parameter that moves that way would meet them.
    """
    quantiles, found = [0.5, *tails(level)], defaultdict(list)
    for values, raising in draws:
        for direction, met in (("raising", values[raising]), ("lowering", values[~raising][::-1])):
            for order, value in enumerate(met, 1):
                found[direction, order].append(value)
    rows = [
        (*fold, len(values) / len(draws), *np.quantile(values, quantiles))
        for fold, values in found.items()
    ]
    table = pd.DataFrame(
        rows, columns=["direction", "order", "probability", "median", "low", "high"]
    )
    return table.sort_values("median", ignore_index=True)


def tipping_sentences(folds: pd.DataFrame, parameter: str) -> list[str]:
    """A sentence for each row of a table of 90% intervals."""
    return [
        f"{fold['direction'].capitalize()} {parameter} meets a tipping point with probability "
        f"{fold['probability']:.3g}, at {fold['median']:.4g} (90% interval {fold['low']:.4g} to "
        f"{fold['high']:.4g})."
        for fold in folds.to_dict("records")
    ]
