"""The equations beside the strongest peers, in CPU seconds: plain diffrax, and SciPy for pairs."""

from collections.abc import Callable
from functools import partial
from statistics import median

import jax
import numpy as np
from scipy import optimize

import meanfield as mf
from benchmarks import brute_force, plain_jax, workload
from benchmarks.measure import Row, cpu_seconds
from benchmarks.pair_approximation import Pairs
from benchmarks.workload import COEFFICIENTS, START, STATES, TIMES, U

_DRAWS, _TURNS = 1000, 2
# The peers are timed on so many of the draws or points, and scaled.
_SAMPLES = {100: 200, 10_000: 20}
_GRID = np.linspace(0, 2, 10_000)


def mean_field_trajectories(agents: int) -> list[Row]:
    classes, population = _network(agents)
    coefficients = workload.jittered(_DRAWS)
    sample = np.column_stack([*coefficients.values()])[: _SAMPLES[agents]]
    ours = partial(_trajectories, coefficients, population, "mean-field")
    with jax.enable_x64():
        compiled = plain_jax.trajectories(classes, START, TIMES, U)

    def theirs() -> np.ndarray:
        with jax.enable_x64():
            return np.asarray(compiled(sample))

    what = f"1,000 mean-field trajectories, {agents:,} agents, beside plain diffrax"
    return [_compared(what, ours, theirs, {100: 8, 10_000: 30}[agents], is_compiled=True)]


def pair_trajectories(agents: int) -> list[Row]:
    classes, population = _network(agents)
    coefficients = workload.jittered(_DRAWS)

    def theirs() -> np.ndarray:
        draws = [{t: x[i] for t, x in coefficients.items()} for i in range(_SAMPLES[agents] // 20)]
        each = (Pairs({"states": STATES, "coefficients": own}, classes, U) for own in draws)
        return np.array([pairs.solve(START, TIMES, 1e-6, 1e-8, "RK45") for pairs in each])

    what = f"1,000 pair trajectories, {agents:,} agents, beside SciPy"
    ours = partial(_trajectories, coefficients, population, "pair")
    return [_compared(what, ours, theirs, 200 * (agents == 10_000))]


def pair_sweep(agents: int) -> list[Row]:
    """The peer takes each root of the drift from the last, and is timed on the first few."""
    classes, population = _network(agents)
    system = partial(Pairs, {"states": STATES, "coefficients": COEFFICIENTS}, classes)
    first, pairs = system(_GRID[0]), np.tile(np.outer(START, START), (len(classes), 1, 1))
    for _ in range(600):
        pairs = pairs + 0.45 * first.drift(pairs)

    def theirs() -> np.ndarray:
        found, y = [], pairs
        for u in _GRID[: max(_SAMPLES[agents] // 40, 1) + 1][1:]:
            y = _root(system(u), y)
            found.append(first.nodes @ y.sum(2))
        return np.array(found)

    def ours() -> np.ndarray:
        table = mf.sweep(mf.Logit(STATES, COEFFICIENTS), population, u=_GRID, closure="pair")
        return table.to_frame().filter(like="share_").to_numpy()[1:]

    what = f"A pair sweep of 10,000 points, {agents:,} agents, beside SciPy"
    return [_compared(what, ours, theirs, 1000 * (agents == 10_000))]


def new_coefficients() -> list[Row]:
    """Ten calls in a warm process, with conformity from weak to strong."""
    population, rows = _network(100)[1], []
    verbs = {
        "solve": lambda kernel: mf.solve(kernel, population, START, TIMES, u=U),
        "equilibria": lambda kernel: mf.equilibria(kernel, population, u=U),
    }
    for name, verb in verbs.items():
        kernels = [mf.Logit(STATES, COEFFICIENTS | {"share": x}) for x in np.linspace(0.5, 5, 11)]
        _, *times = (cpu_seconds(partial(verb, kernel)) for kernel in kernels)
        ratio, detail = (
            max(times) / median(times),
            f"{max(times):.2f} s against {median(times):.2f} s",
        )
        what = f"`{name}` with new coefficients: the slowest of ten calls against the median"
        rows.append(Row(what, f"{ratio:.1f}×", "at most 3×", ratio <= 3, detail))
    return rows


def _network(agents: int) -> tuple[list[dict], mf.Population]:
    graph = workload.network(agents)
    return brute_force.classes(graph, ["context"]), mf.Population.from_graph(graph, ["context"])


def _trajectories(coefficients: dict, population: mf.Population, closure: str) -> np.ndarray:
    kernel = mf.Logit(STATES, coefficients)
    return mf.solve(kernel, population, START, TIMES, u=U, closure=closure).shares


def _root(system: Pairs, guess: np.ndarray) -> np.ndarray:
    def drift(flat: np.ndarray) -> np.ndarray:
        y = flat.reshape(guess.shape)
        # The drift conserves each class's mass, which this pins at 1.
        return (system.drift(y) + (1 - y.sum((1, 2), keepdims=True)) / y[0].size).ravel()

    return optimize.root(drift, guess.ravel(), tol=1e-10).x.reshape(guess.shape)


def _compared(
    what: str,
    ours: Callable[[], np.ndarray],
    theirs: Callable[[], np.ndarray],
    target: int,
    *,
    is_compiled: bool = False,
) -> Row:
    """`theirs` gives the first few of our results. Both are timed cold, and then in turns."""
    found: list[np.ndarray] = []
    turns = 1 + _TURNS if is_compiled else 2
    times = [
        [cpu_seconds(lambda work=work: found.append(work())) for work in (ours, theirs)]
        for _ in range(turns)
    ]
    (cold, first), (warm, each) = times[0], np.median(times[1:], axis=0)
    whole = each * len(found[0]) / len(found[1])
    whole_cold = whole + (first - each) * is_compiled
    apart = np.abs(found[0][: len(found[1])] - found[1]).max()
    result = f"{whole / warm:,.1f}× warm, {whole_cold / cold:,.1f}× cold"
    detail = f"{warm:.2f} s against {whole:,.1f} s; {cold:.1f} s against {whole_cold:,.1f} s"
    detail += f"; {apart:.0e} apart"
    met = bool(whole / warm >= target and apart <= 2e-5) if target else None
    return Row(what, result, f"{target:,}× warm" * bool(target), met, detail)
