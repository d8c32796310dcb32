"""The mean field's sweep beside `brute_force.py`, and how its batches scale."""

import gc
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial import Chebyshev, chebyshev

import meanfield as mf
from benchmarks import brute_force, workload
from benchmarks.measure import Row, seconds, side_by_side, warm

SWEEP_TARGETS = {100: 400, 10_000: 1_500, 100_000: 10_000}
_SAMPLES = {100: 40, 10_000: 4, 100_000: 1}
_TURNS = 5
_GRID = np.linspace(0, 2, 10_000)
_solve, _sweep = (partial(verb, closure="mean-field") for verb in (mf.solve, mf.sweep))


def sweep(agents: int) -> list[Row]:
    """A 10,000-point sweep to a table, against one warm-started root per point."""
    graph = workload.network(agents)
    population = mf.Population.from_graph(graph, ["context"])
    kernel = mf.Logit(workload.STATES, workload.COEFFICIENTS)
    model = {"states": workload.STATES, "coefficients": workload.COEFFICIENTS}
    system = partial(brute_force.System, model, brute_force.classes(graph, ["context"]))
    exact = _exact_branch(system)
    points = np.linspace(1, len(_GRID) - 1, _TURNS * _SAMPLES[agents]).astype(int)

    def baseline(turn: int) -> float:
        mine = points[turn::_TURNS]
        return seconds(
            lambda: [system(_GRID[i]).root(exact[i - 1, :3], 1e-10) for i in mine]
        ) / len(mine)

    def ours() -> pd.DataFrame:
        return _sweep(kernel, population, u=_GRID).to_frame()

    took, each = side_by_side(ours, baseline, _TURNS)
    error = np.abs(ours().iloc[:, 3:].to_numpy() - exact).max()
    ratio, target = each * len(_GRID) / took, SWEEP_TARGETS[agents]
    detail = f"{took:.3f} s against {each * len(_GRID):,.0f} s; error {error:.0e}"
    met = ratio >= target and error <= 1e-6
    return [Row(f"Sweep, {agents:,} agents", f"{ratio:,.0f}×", f"{target:,}×, 1e-6", met, detail)]


def scaling(agents: int) -> list[Row]:
    """What ten times the batch costs."""
    population = mf.Population.from_graph(workload.network(agents), ["context"])

    def solve(draws: int) -> None:
        kernel = mf.Logit(workload.STATES, workload.jittered(draws))
        _solve(kernel, population, workload.START, workload.TIMES, u=workload.U).to_frame()

    def sweep(draws: int) -> None:
        kernel = mf.Logit(workload.STATES, workload.jittered(draws))
        _sweep(kernel, population, u=_GRID[::10]).to_frame()

    rows = []
    for name, work, size in (("trajectories", solve, 1000), ("sweeps", sweep, 10)):
        few, many = (warm(partial(work, draws), 3) for draws in (size, 10 * size))
        what = f"{10 * size:,} {name} against {size:,}, {agents:,} agents"
        detail = f"{many:.2f} s against {few:.2f} s"
        rows.append(Row(what, f"{many / few:.1f}×", "at most 12×", many <= 12 * few, detail))
    return rows


def _exact_branch(system: partial) -> np.ndarray:
    """θ and the shares at every point of the grid, from brute-force roots.

    The branch is analytic, so a Chebyshev series through 49 roots gives it all. The size of the
    series' last terms is checked.
    """

    def root(u: float, guess: np.ndarray) -> np.ndarray:
        equations = system(u)
        theta = equations.root(guess)
        return np.append(theta, equations.nodes @ equations.stationary(theta))

    nodes = 1 + chebyshev.chebpts2(49)
    values = [root(nodes[0], np.full(3, 1 / 3))]
    for u in nodes[1:]:
        values.append(root(u, values[-1][:3]))
        # SciPy's root finder leaves each system, with its large tables, in a reference cycle.
        gc.collect()
    series = [Chebyshev.fit(nodes, column, len(nodes) - 1) for column in np.transpose(values)]
    if (tail := max(np.abs(one.coef[-3:]).max() for one in series)) > 1e-9:
        raise RuntimeError(f"the reference branch has not converged: its tail is {tail:.0e}")
    return np.column_stack([one(_GRID) for one in series])
