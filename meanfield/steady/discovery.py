"""Finding every curve of equilibria in a range, including those that touch neither end."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from meanfield.dynamics.batches import take
from meanfield.steady.continuation import HIGH, LOW, correct, refine, trace
from meanfield.steady.curves import Cubics, Points, joints, without_overlaps
from meanfield.steady.problem import FixedPointProblem
from meanfield.steady.roots import (
    NONE_FOUND,
    Roots,
    affordable_starts,
    find_equilibria,
    join,
    newton,
)

_SLICES, _MANY_HINTS = 13, 4
_CHANGE = 0.3
_LOST = (
    "a branch could not be followed, which happens where the kernel is nearly a step. Sweep a "
    "narrower range, or call equilibria at single values."
)


class Seeds(NamedTuple):
    """Positions that are within `slack` of a curve."""

    member: np.ndarray
    z: np.ndarray
    slack: np.ndarray


class Discovery(NamedTuple):
    """Each member's curves, or the reason why it has none."""

    curves: dict[int, Points]
    failures: dict[int, str]
    incomplete: set[int]


def discover(problem: FixedPointProblem, members: np.ndarray, target: float) -> Discovery:
    """The curves of these members, with cubics within `target`."""
    found = _discover(problem, members, target, longest=0.2)
    lost = np.array([member for member, why in found.failures.items() if why == _LOST])
    if not len(lost):
        return found
    again = _discover(problem, lost, target, longest=0.02)
    others = {member: why for member, why in found.failures.items() if why != _LOST}
    incomplete = found.incomplete | again.incomplete
    return Discovery(found.curves | again.curves, others | again.failures, incomplete)


def _discover(
    problem: FixedPointProblem, members: np.ndarray, target: float, longest: float
) -> Discovery:
    """Three searches, each for what those before it may have missed."""
    found, wanted = Discovery({}, {}, set()), 64 if problem.setting.k <= 3 else 256
    marks = {member: _landmarks(problem, member) for member in members.tolist()}
    follow = partial(_follow, problem, found, target, longest, marks)

    def explore(slices: dict[int, np.ndarray]) -> Seeds:
        hints = _hints(problem, slices, wanted)
        hints = take(hints, np.argsort(hints.slack))
        # The best hint's curve usually explains all the others.
        new = take(hints, _is_new(hints.member, hints.z, hints.slack, found))
        follow(take(new, np.unique(new.member, return_index=True)[1]))
        new = take(new, _is_new(new.member, new.z, new.slack, found))
        cells = np.column_stack([new.member, np.round(new.z * 25)])
        follow(take(new, np.unique(cells, axis=0, return_index=True)[1]))
        return hints

    even = np.linspace(LOW, HIGH, _SLICES)
    if problem.has_fallback:
        # Where pairs can rest in several ways Φ jumps, no hint leads anywhere, and every further
        # search is slow and mostly in vain. Two slices show that.
        pilot = [_SLICES // 4, -_SLICES // 4]
        hinted, counts = np.unique(
            explore(dict.fromkeys(marks, even[pilot])).member, return_counts=True
        )
        hopeless = {*hinted[counts >= _MANY_HINTS].tolist()} - {*found.curves, *found.failures}
        found.failures.update(dict.fromkeys(hopeless, NONE_FOUND))
        even = np.delete(even, pilot)
    if not len(members := np.setdiff1d(members, [*found.failures])):
        return found._replace(curves={})
    explore({m: np.append(even, marks[m] if len(marks[m]) > 2 else []) for m in members.tolist()})

    member, p = _ends(members)

    def is_new(row: np.ndarray, x: np.ndarray, slack: np.ndarray) -> np.ndarray:
        return _is_new(member[row], np.column_stack([x[:, 0], p[row]]), slack, found)

    follow(
        _seeds(newton(problem, member, p, affordable_starts(problem, wanted), is_new), member, p)
    )

    doubtful = [m for m in members.tolist() if not _passes_index_test(found.curves.get(m))]
    if doubtful := [m for m in doubtful if m not in found.failures]:
        member, p = _ends(np.array(doubtful))
        roots, complete = find_equilibria(problem, member, p, wanted)
        found.failures.update(dict.fromkeys(np.delete(member, roots.row).tolist(), NONE_FOUND))
        found.incomplete.update(member[~complete].tolist())
        follow(_seeds(roots, member, p))
        found.failures.update(
            {m: _LOST for m in doubtful if m not in found.curves | found.failures}
        )
    for failed in found.failures:
        found.curves.pop(failed, None)
    return found


def _landmarks(problem: FixedPointProblem, member: int) -> np.ndarray:
    """Values of p between which no sampled chance changes by much more than `_CHANGE`.

    No step may jump over them. On a wide range a kernel can be flat almost everywhere, and
    equilibria on either side of its one narrow change can look like a single smooth curve.
    """
    setting = problem.setting
    width = max(np.abs(step).max(initial=0) for step in jax.tree.leaves(problem.direction))
    p = np.linspace(0, 1, int(np.clip(16 * width, 33, 4097)))
    classes = np.unique(np.linspace(0, len(setting.heard) - 1, 8).astype(int))
    thetas = np.vstack([np.eye(setting.k), np.full(setting.k, 1 / setting.k)])
    counts = np.concatenate([setting.heard[c] * thetas for c in classes])
    rows = classes.repeat(len(thetas))
    kernels, u, _ = problem.at(np.full(len(p), member), p)
    # A kernel that overflows has no landmarks, and is reported when no equilibrium is found.
    with np.errstate(all="ignore"):
        if problem.direction[1]:
            traits = take(setting.traits, np.tile(rows, len(p)))
            counts, u = np.tile(counts, (len(p), 1)), u.repeat(len(rows))
            chances = take(kernels, 0).probabilities(counts, u, traits)
        else:
            chances = kernels.probabilities(counts, u[0], take(setting.traits, rows))
    change = np.nan_to_num(np.abs(np.diff(chances.reshape(len(p), -1), axis=0))).max(1)
    return p[1:][np.diff(change.cumsum() // _CHANGE, prepend=0) > 0]


def _ends(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return members.repeat(2), np.tile([LOW, HIGH], len(members))


def _seeds(roots: Roots, member: np.ndarray, p: np.ndarray) -> Seeds:
    z = np.column_stack([roots.x[:, 0], p[roots.row]])
    return Seeds(member[roots.row], z, np.zeros(len(z)))


def _passes_index_test(points: Points | None) -> bool:
    """The test of `is_complete`, on the curves' crossings of both ends of the range."""
    if points is None:
        return False
    left, signs = joints(points), np.sign(points.determinant)
    sides = points.z[:, -1, None] < [0, 1]
    return bool((signs[left] @ (sides[left] != sides[left + 1]) == 1).all())


def _hints(problem: FixedPointProblem, slices: dict[int, np.ndarray], wanted: int) -> Seeds:
    """Where Φ's linearisation, on a grid over θ and p, says that a curve is close by.

    It may point along p too, so a loop that lies between two slices of the grid is still seen.
    """
    guesses, p = affordable_starts(problem, wanted), np.concatenate([*slices.values()])
    member = np.repeat(list(slices), [*map(len, slices.values())])
    row, x = np.arange(len(p)).repeat(len(guesses)), np.tile(guesses, (len(p), 1, 1))
    linear = problem.many(member, p, row, x)
    normal = linear.jacobian @ linear.jacobian.mT + 1e-12 * np.eye(x.shape[-1])
    step = -(linear.jacobian.mT @ np.linalg.solve(normal, linear.residual[..., None]))[..., 0]
    spacing = max(1 / (_SLICES - 1), len(guesses) ** (-1 / x.shape[-1]))
    z, length = np.column_stack([x[:, 0], p[row]]) + step, np.linalg.norm(step, axis=1)
    close = (np.abs(step).max(1) < spacing) & (z[:, -1] >= 0) & (z[:, -1] <= 1)
    return take(Seeds(member[row], z, length / 3 + 1e-3), close)


def _follow(
    problem: FixedPointProblem,
    found: Discovery,
    target: float,
    longest: float,
    marks: dict[int, np.ndarray],
    hints: Seeds,
) -> None:
    """Add to `found` the curves through these hints: for each member, one new curve at a time."""
    if not len(hints.z):
        return
    seeds, converged = correct(problem, hints.member, hints.z, None, 1e-9)
    seeds = take(seeds, converged & (seeds.z[:, -1] > LOW - 1e-6) & (seeds.z[:, -1] < HIGH + 1e-6))
    while len((seeds := take(seeds, _is_new(seeds.member, seeds.z, 1e-5, found))).z):
        first = np.unique(seeds.member, return_index=True)[1]
        coarse, lost = trace(
            problem, take(seeds, first), longest, [marks[m] for m in seeds.member[first]]
        )
        found.failures.update(dict.fromkeys(lost.tolist(), _LOST))
        if not len((coarse := take(coarse, ~np.isin(coarse.member, lost))).z):
            break
        points, astray = refine(problem, coarse, target)
        found.failures.update(dict.fromkeys(astray.tolist(), _LOST))
        for member in np.unique(coarse.member).tolist():
            curve = take(points, points.member == member)
            if known := found.curves.get(member):
                curve = join([known, curve._replace(curve=curve.curve * 0 + known.curve[-1] + 1)])
            found.curves[member] = without_overlaps(curve)
        seeds = take(seeds, np.delete(np.arange(len(seeds.z)), first))


def _is_new(
    member: np.ndarray, z: np.ndarray, slack: np.ndarray | float, found: Discovery
) -> np.ndarray:
    """Which positions are further than `slack` from every known curve of a member in play."""
    distance = np.where(np.isin(member, list(found.failures)), 0.0, np.inf)
    for known in found.curves.keys() & set(member.tolist()) - found.failures.keys():
        points, rows = found.curves[known], np.flatnonzero(member == known)
        left = joints(points)
        cubics = Cubics.between(take(points, left), take(points, left + 1))
        for some in np.array_split(rows, len(rows) * len(left) // 2**17 + 1):
            every = cubics.distance(z[some, None], np.arange(len(left)))
            distance[some] = every.min(1, initial=np.inf)
    return distance > slack
