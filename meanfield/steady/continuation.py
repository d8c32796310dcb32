"""Following curves of equilibria through their folds, by pseudo-arclength continuation.

All the curves of a batch advance together, so each step is one call to the compiled Φ.
"""

import numpy as np

from meanfield.dynamics.batches import take
from meanfield.steady.balance import Linear, with_last
from meanfield.steady.curves import Cubics, Points, joints
from meanfield.steady.problem import FixedPointProblem
from meanfield.steady.roots import join
from meanfield.steady.stability import growing_modes

# Curves are followed a little past the range, to values of p that are unlikely to be special.
LOW, HIGH = -0.00317, 1.00419

BRACKET = 1e-4
"""A fold or a crossing is bracketed this closely, and until the cubic across it barely bends."""
_SHORTEST = 1e-8
_MOST_STEPS = 3000


def correct(
    problem: FixedPointProblem,
    member: np.ndarray,
    guess: np.ndarray,
    normal: np.ndarray | None,
    tolerance: np.ndarray | float,
    judge: bool = False,
) -> tuple[Points, np.ndarray]:
    """Newton's method onto a curve, and whether it got there.

    It moves at right angles to `normal`, or without one by the shortest way. `judge` asks for
    the points' stability too.
    """
    count, size = guess.shape
    z, tolerance = guess.copy(), np.broadcast_to(tolerance, count)
    points = Points.blank(member, z)
    active, converged, previous = np.arange(count), np.zeros(count, bool), np.full(count, 0.5)
    for _ in range(12 if normal is None else 6):
        linear = problem.each(member[active], z[active, -1], z[active, None, :-1])
        sound = np.isfinite(linear.jacobian).all((1, 2)) & np.isfinite(linear.residual).all(1)
        if not sound.all():
            linear, active, previous = take(linear, sound), active[sound], previous[sound]
        border = np.linalg.svd(linear.jacobian)[2][:, -1] if normal is None else normal[active]
        bordered = np.concatenate([linear.jacobian, border[:, None]], axis=1)
        inverse = np.linalg.inv(bordered + 1e-15 * np.eye(size))
        step = -np.einsum("nij,nj->ni", inverse[..., :-1], linear.residual)
        step[np.abs(linear.residual).max(1) < 2e-15] = 0
        length = np.abs(step).max(1)
        z[active] += step
        theta = with_last(z[active, :-1])
        done = (length <= tolerance[active]) & (theta.min(1) > -1e-9)
        theta = theta.clip(0)
        z[active, :-1] = (theta / theta.sum(1, keepdims=True))[:, :-1]
        if done.any():
            rows, reached = active[done], linear if done.all() else take(linear, done)
            _record(points, rows, reached, step[done], inverse[done, :, -1])
            converged[rows] = True
            if judge:
                points.modes[rows] = growing_modes(problem.balance, reached, problem.setting.clock)
        going = ~done & (length < previous)
        if not going.any():
            break
        active, previous = active[going], length[going]
    return points, converged


def _record(
    points: Points, rows: np.ndarray, at: Linear, step: np.ndarray, way: np.ndarray
) -> None:
    tangent, slopes = way / np.linalg.norm(way, axis=1, keepdims=True), at.reported_slopes[:, 0]
    points.tangent[rows] = tangent
    points.reported[rows] = at.reported[:, 0] + np.einsum("nsi,ni->ns", slopes, step)
    points.reported_slopes[rows] = np.einsum("nsi,ni->ns", slopes, tangent)
    points.determinant[rows] = np.linalg.det(-at.jacobian[..., :-1])


def trace(
    problem: FixedPointProblem, seeds: Points, longest: float, marks: list[np.ndarray]
) -> tuple[Points, np.ndarray]:
    """Coarse curves through the seeds, both ways, and the members for which that failed.

    No step passes more than one of its seed's `marks`, which are rising values of p.
    """
    count = len(seeds.z)
    sense, lanes = np.repeat([1, -1], count), np.arange(2 * count)
    origins = take(seeds, lanes % count)
    here = origins._replace(z=origins.z.copy(), tangent=sense[:, None] * origins.tangent)
    heading, step = here.tangent.copy(), np.full(2 * count, longest / 2)
    visited = [(lanes[:count], np.zeros(count, int), seeds)]
    closed, failed = np.zeros(count, bool), np.zeros(2 * count, bool)
    fences = np.full((count, 2 + max(map(len, marks))), np.nan)
    for row, own in zip(fences, marks, strict=True):
        row[: len(own)] = own
    for turn in range(1, _MOST_STEPS + 1):
        p, onward = here.z[:, -1], here.tangent[:, -1]
        room = np.where(onward > 0, HIGH - p, p - LOW)
        if not (keep := room > 1e-9).all():
            lanes, step, here, room = lanes[keep], step[keep], take(here, keep), room[keep]
        if not len(lanes):
            break
        p, onward = here.z[:, -1], here.tangent[:, -1]
        ahead = (fences[lanes % count] - p[:, None]) * np.sign(onward)[:, None]
        ahead = np.partition(np.where(ahead > 0, ahead, np.inf), 1, axis=1)[:, 1]
        step = np.minimum(step, np.minimum(room + 0.02, 0.97 * ahead) / (np.abs(onward) + 1e-12))
        there, accepted, angle = _attempt(problem, here, step)
        home = accepted & _passes(here, there, origins.z[lanes], heading[lanes])
        closed[lanes[home] % count] = True
        stored = accepted & ~home
        visited.append((lanes[stored], np.full(stored.sum(), turn), take(there, stored)))
        for new, old in zip(there, here, strict=True):
            old[accepted] = new[accepted]
        step = np.minimum(step * np.where(accepted, np.clip(0.25 / angle, 0.6, 2), 0.4), longest)
        stalled = step < _SHORTEST
        # A curve may end on the simplex's boundary, as an epidemic's does at its threshold.
        failed[lanes[stalled & (with_last(here.z[:, :-1]).min(1) > 1e-5)]] = True
        is_lost = (failed[:count] | failed[count:])[lanes % count]
        if (ended := home | stalled | is_lost).any():
            lanes, step, here = lanes[~ended], step[~ended], take(here, ~ended)
    failed[lanes] = True
    return _in_order(visited, seeds, closed), origins.member[failed]


def _attempt(
    problem: FixedPointProblem, here: Points, step: np.ndarray
) -> tuple[Points, np.ndarray, np.ndarray]:
    """One step along each tangent: where it led, whether to trust it, and the angle turned."""
    guess = here.z + step[:, None] * here.tangent
    there, converged = correct(problem, here.member, guess, here.tangent, 1e-3 * step**2 + 1e-10)
    angle = np.arccos((there.tangent * here.tangent).sum(1).clip(-1, 1)) + 1e-6
    near = np.linalg.norm(there.z - guess, axis=1) < step / 4
    # The determinant and dp/ds change sign together, unless the step jumped to another curve.
    before, after = (end.determinant * end.tangent[:, -1] for end in (here, there))
    same_curve = (before * after >= 0) | (step < BRACKET)
    return there, converged & near & (angle < 0.45) & same_curve, angle


def _passes(here: Points, there: Points, origin: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """Whether each step runs over its curve's own origin, and so closes a loop."""
    chord, offset = there.z - here.z, origin - here.z
    squared = (chord**2).sum(1) + 1e-300
    along = (offset * chord).sum(1) / squared
    aside = ((offset - along[:, None] * chord) ** 2).sum(1)
    return (along > 0) & (along <= 1) & (aside < squared / 100) & ((heading * chord).sum(1) > 0)


def _in_order(visited: list, seeds: Points, closed: np.ndarray) -> Points:
    """Each seed's two lanes as one curve. A loop is its forward lane, ending on the seed."""
    count, loops = len(closed), np.flatnonzero(closed)
    visited.append((loops, np.full(len(loops), _MOST_STEPS + 1), take(seeds, loops)))
    lanes, turns, parts = zip(*visited, strict=True)
    lane, points = np.concatenate(lanes), join(list(parts))
    curve, sense = lane % count, np.where(lane < count, 1, -1)
    points = points._replace(curve=curve, tangent=sense[:, None] * points.tangent)
    order = np.lexsort((sense * np.concatenate(turns), curve))
    return take(points, order[~(closed[curve] & (sense < 0))[order]])


def refine(problem: FixedPointProblem, coarse: Points, target: float) -> tuple[Points, np.ndarray]:
    """Halve segments until every cubic is within `target` and every bifurcation is bracketed.

    Also returns the members for which a segment turned out not to follow one curve.
    """
    points, converged = correct(problem, coarse.member, coarse.z, coarse.tangent, 1e-9, True)
    failed = [coarse.member[~converged]]
    points = take(points._replace(curve=coarse.curve), converged)
    final = np.zeros(len(points.z), bool)
    while len(split := _to_split(points, final, target)):
        left = take(points, split)
        cubics = Cubics.between(left, take(points, split + 1))
        guess, _ = cubics(np.full(len(split), 0.5), np.arange(len(split)))
        tolerance = np.clip(1e-5 * cubics.length, 1e-10, 1e-6)
        middle, converged = correct(problem, left.member, guess, cubics.chord, tolerance, True)
        good = converged & (np.linalg.norm(middle.z - guess, axis=1) < cubics.length / 4)
        middle.interpolation_error[:] = cubics.interpolation_error(middle)
        middle.curve[:] = left.curve
        points.interpolation_error[split[good]] = middle.interpolation_error[good]
        # Newton's method may fail on a short segment, where two curves cross.
        final[split[~good]] = True
        failed.append(left.member[~good & (cubics.length > 10 * BRACKET)])
        order = np.argsort(np.append(np.arange(len(final)), split[good] + 0.5))
        points = take(join([points, take(middle, good)]), order)
        final = np.append(final, np.zeros(good.sum(), bool))[order]
        final |= np.isin(points.member, np.concatenate(failed))
    return points, np.concatenate(failed)


def _to_split(points: Points, final: np.ndarray, target: float) -> np.ndarray:
    left = joints(points)

    def changes(flags: np.ndarray) -> np.ndarray:
        return flags[left] != flags[left + 1]

    length = np.linalg.norm(points.z[left + 1] - points.z[left], axis=1)
    singular = changes(points.tangent[:, -1] > 0) | changes(points.determinant > 0)
    # Past a budget of points, what interpolation_error is left is reported as error.
    affordable = np.bincount(points.member)[points.member[left]] < _MOST_STEPS
    rough = (points.interpolation_error[left] > target) & (length > 1e-6) & affordable
    bent = (points.tangent[left] * points.tangent[left + 1]).sum(1) < np.cos(0.01)
    unresolved = np.where(singular, (length > BRACKET) | bent, rough | changes(points.modes == 0))
    return left[unresolved & (length > _SHORTEST) & ~final[left]]
