"""Choosing among designs by simulating them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from meanfield.forecasting.designs import Design
from meanfield.forecasting.result import Forecast
from meanfield.planning.estimates import Estimate, final
from meanfield.planning.problem import Problem

# Each stage of a plan has random numbers of its own.
REPORT, HEATS, FINAL = range(3)
_FINALISTS, _SCANNED, _FEW = 3, 9, 24


def best_of(
    problem: Problem,
    designs: Sequence[Design],
    simple: Sequence[Design],
    value: Callable[[Design, Forecast], float] = lambda design, made: final(made).mean(),
) -> Design:
    """The design of highest value. The simple rules go straight to the final, and win ties."""
    if len(designs) > _FINALISTS:
        heat = problem.forecaster(HEATS, effort=1 / 8)
        designs = sorted(designs, key=lambda design: -value(design, heat(design)))[:_FINALISTS]
    last = problem.forecaster(FINAL, effort=1 / 2)
    return max([*simple, *designs], key=lambda design: value(design, last(design)))


def scanned(count: int) -> list[int]:
    """All of so many steps if they are few, and else some, spread from the first to the last."""
    if count <= _FEW:
        return [*range(count)]
    return np.unique(np.linspace(0, count - 1, _SCANNED).round().astype(int)).tolist()


def first(count: int, passes: Callable[[int], bool]) -> int | None:
    """The first of so many steps that passes. One that passes for a short while can be missed."""
    failed = -1
    for step in scanned(count):
        if passes(step):
            return bisect_left(range(count), True, failed + 1, step, key=passes)
        failed = step
    return None


def first_at_each_end(
    count: int, estimate: Callable[[int], Estimate], passes: Callable[[float], bool]
) -> list[int | None]:
    """The first step that passes, by an estimate's value, by its low end and by its high end."""

    def by(end: int) -> int | None:
        return first(count, lambda step: passes(estimate(step)[end]))

    return [by(end) for end in range(3)]
