"""All the fixed points of Φ at one value of the parameter, by Newton's method from many starts."""

from collections.abc import Callable
from functools import cache
from itertools import chain, combinations, islice
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from meanfield.dynamics.averaging.lattice import lattice, lattice_size
from meanfield.dynamics.batches import take
from meanfield.steady.balance import with_last
from meanfield.steady.problem import FixedPointProblem

ITERATIONS = 60
NONE_FOUND = (
    "no equilibrium was found. Check that the kernel's coefficients are not so large that its "
    "utilities overflow or its agents never change, or follow the network over time with solve."
)
INCOMPLETE = (
    "the equilibria found fail the index test, so at least one is missing. That is usually an "
    "unstable one. Use solve from several starts to look for further stable ones."
)


class NewtonState(NamedTuple):
    """Newton iterations in progress, each with a limit on its next step."""

    x: np.ndarray
    residual: np.ndarray
    jacobian: np.ndarray
    radius: np.ndarray


class Roots(NamedTuple):
    """Distinct fixed points [root, phase, free], with the row of the request each belongs to."""

    row: np.ndarray
    x: np.ndarray
    jacobian: np.ndarray


@cache
def starts(k: int, most: int) -> np.ndarray:
    """Values of θ that cover the simplex: the centres of its faces, and then a lattice.

    Strong conformity puts an equilibrium near the centre of every face.
    """
    faces = chain(*(combinations(range(k), size) for size in (k, *range(1, k))))
    centres = np.array([np.eye(k)[list(face)].mean(0) for face in islice(faces, most)])
    steps = 1
    while lattice_size(steps + 1, k) + len(centres) - k <= most:
        steps += 1
    return np.unique(np.concatenate([centres, lattice(steps, k) / steps]), axis=0)


def affordable_starts(problem: FixedPointProblem, wanted: int) -> np.ndarray:
    """Up to `wanted` starts [start, phase, free], and fewer where averages are costly."""
    k, balance = problem.setting.k, problem.balance
    wanted = wanted if balance.is_cheap else wanted // 4
    most = max(2 * k + 1, min(wanted, int(4e9 / (k * balance.work))))
    return starts(k, most)[:, None, :-1]


def newton_step(search: NewtonState, xp: ModuleType) -> np.ndarray:
    """The full step [search, phase, free]."""
    # The small diagonal only keeps an exactly singular matrix from raising.
    shifted = search.jacobian + 1e-15 * np.eye(search.residual.shape[-1])
    return -xp.linalg.solve(shifted, search.residual[..., None]).reshape(search.x.shape)


def propose(search: NewtonState, step: np.ndarray, xp: ModuleType) -> np.ndarray:
    """The next point: no further than the radius, and in the simplex."""
    size = xp.abs(step).max((1, 2))
    moved = search.x + step * xp.minimum(1, search.radius / (size + 1e-30))[:, None, None]
    theta = xp.maximum(with_last(moved, xp), 0)
    return (theta / theta.sum(-1, keepdims=True))[..., :-1]


def advance(
    search: NewtonState, x: np.ndarray, residual: np.ndarray, jacobian: np.ndarray, xp: ModuleType
) -> NewtonState:
    """Move to a proposed point if it is better, and otherwise shorten the step."""
    better = (residual**2).sum(-1) < (search.residual**2).sum(-1)
    tried = xp.abs(x - search.x).max((1, 2))
    return NewtonState(
        xp.where(better[:, None, None], x, search.x),
        xp.where(better[:, None], residual, search.residual),
        xp.where(better[:, None, None], jacobian, search.jacobian),
        xp.where(better, xp.minimum(2 * search.radius, 1), tried / 4),
    )


def newton(
    problem: FixedPointProblem,
    member: np.ndarray,
    p: np.ndarray,
    guesses: np.ndarray,
    is_new: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> Roots:
    """The roots that `guesses` lead to, for each row of `member` and `p`.

    `is_new(row, x, slack)` can call off searches that are closing in on a root already known.
    """

    def evaluate(row: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        linear = problem.many(member, p, row, x)
        return linear.residual, linear.jacobian[..., :-1]

    row, x = np.arange(len(member)).repeat(len(guesses)), np.tile(guesses, (len(member), 1, 1))
    search, found = NewtonState(x, *evaluate(row, x), np.full(len(x), 0.3)), []
    # Where a costly Φ jumps, searches would creep up to the jump, and it is costliest there.
    turns, creeping = (ITERATIONS, 1e-4) if problem.balance.is_cheap else (ITERATIONS // 2, 0.03)
    for _ in range(turns):
        step = newton_step(search, np)
        size = np.abs(step).max((1, 2))
        # At a bifurcation the residual reaches round-off while the step is still noise.
        flat = np.abs(search.residual).max(-1) < 2e-15
        done = (size < 1e-9) | flat
        polished = np.where((size < 1e-9)[:, None, None], propose(search, step, np), search.x)
        found.append(Roots(row[done], polished[done], search.jacobian[done]))
        # A search that can only creep has met a minimum of the residual that is no root.
        alive = ~done & (search.radius > creeping * np.minimum(size, 1))
        x = propose(search, step, np)
        alive[alive] = _first_of_each(row[alive], x[alive], size[alive])
        if is_new is not None:
            alive[alive] = is_new(row[alive], x[alive], np.minimum(size[alive], 0.3) / 4)
        if not alive.any():
            break
        row, x = row[alive], x[alive]
        search = advance(take(search, alive), x, *evaluate(row, x), np)
    return distinct(join(found))


def find_equilibria(
    problem: FixedPointProblem, member: np.ndarray, p: np.ndarray, wanted: int
) -> tuple[Roots, np.ndarray]:
    """The fixed points of each row, and whether they pass the test of `is_complete`."""
    pending, found, tried = np.arange(len(member)), [], 0
    for density in (1, 8, 64) if problem.balance.is_cheap else (1, 4):
        guesses = affordable_starts(problem, wanted * density)
        if len(guesses) == tried:
            break
        new, tried = newton(problem, member[pending], p[pending], guesses), len(guesses)
        found.append(new._replace(row=pending[new.row]))
        roots = distinct(join(found))
        complete = is_complete(roots, len(member))
        # Costly searches that led nowhere would not do better from more starts.
        is_worth = problem.balance.is_cheap | np.isin(np.arange(len(member)), roots.row)
        if not len(pending := np.flatnonzero(~complete & is_worth)):
            break
    return roots, complete


def is_complete(roots: Roots, rows: int) -> np.ndarray:
    """Whether the signs of det(I − Φ′) sum to 1, as they must over all fixed points.

    A missed root fails this test unless another of the opposite sign is missed too. The test
    does not apply at a bifurcation, or to a root that repels from the simplex's boundary.
    """
    determinant = np.linalg.det(-roots.jacobian)
    repels = np.linalg.eigvals(roots.jacobian).real.max(-1) > 0
    exempt = (np.abs(determinant) < 1e-6) | (repels & (with_last(roots.x).min((1, 2)) < 1e-9))
    total = np.bincount(roots.row, np.sign(determinant), rows)
    return (total == 1) | (np.bincount(roots.row, exempt, rows) > 0)


def uncertainty(jacobian: np.ndarray) -> np.ndarray:
    """How far round-off in Φ can move a root."""
    least = np.linalg.svd(jacobian, compute_uv=False)[:, -1]
    return np.minimum(1e-14 / (least + 1e-300), 1e-5)


def distinct(roots: Roots) -> Roots:
    """One of each root, by row and then by rising θ."""
    reach = np.maximum(1e-8, 100 * uncertainty(roots.jacobian))
    pending, kept = np.argsort(reach), []
    while len(pending):
        rows, first = np.unique(roots.row[pending], return_index=True)
        kept.append(pending[first])
        leader = pending[first][np.searchsorted(rows, roots.row[pending])]
        pending = pending[np.abs(roots.x[pending] - roots.x[leader]).max((1, 2)) > reach[pending]]
    roots = take(roots, np.concatenate([*kept, pending]))
    return take(roots, np.lexsort((*roots.x[:, 0].round(9).T[::-1], roots.row)))


def join(parts: list[PyTree]) -> PyTree:
    """Named tuples of arrays, end to end."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def _first_of_each(row: np.ndarray, x: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Marks one of any searches that stand far closer together than their last step."""
    scale = 2.0 ** np.floor(np.log2(np.minimum(size, 1e-2) / 16))
    cells = np.column_stack([row, scale, np.round(x.reshape(len(x), x[:1].size) / scale[:, None])])
    order = np.lexsort(cells.T)
    marks = np.ones(len(row), bool)
    marks[order[1:]] = (np.diff(cells[order], axis=0) != 0).any(1)
    return marks
