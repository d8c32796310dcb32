"""Every path through JAX, as a job whose results two devices must agree on."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import networkx as nx
import numpy as np
import pandas as pd

import meanfield as mf
from benchmarks import workload
from benchmarks.workload import COEFFICIENTS, START, STATES, TIMES, U

_TERMS = ["to=T", "stay", "share"]


class Path(NamedTuple):
    """A job, given how large to make its batch, and how far its results may differ."""

    run: Callable[[int], np.ndarray]
    tolerance: float


@cache
def _graph(agents: int) -> nx.DiGraph:
    return workload.network(agents)


@cache
def _population(agents: int) -> mf.Population:
    return mf.Population.from_graph(_graph(agents), ["context"])


def _kernel(draws: int | None = None) -> mf.Logit:
    return mf.Logit(STATES, COEFFICIENTS if draws is None else workload.jittered(draws))


@cache
def _debates(runs: int) -> pd.DataFrame:
    """Five agents on questions of differing difficulty, for three rounds."""
    rng, said = np.random.default_rng(0), []
    lead = rng.normal(0.5, 1.0, (runs, 1, 1)) * [1, 0]
    for _ in range(4):
        own = np.eye(2)[said[-1]] if said else np.zeros((runs, 5, 2))
        pull = own + 2 * (own.sum(1, keepdims=True) - own) / 4
        said.append((lead + pull + rng.gumbel(size=own.shape)).argmax(-1))
    turn, run, agent = np.indices(np.shape(said)).reshape(3, -1)
    answers = np.array(["A", "B"])[np.ravel(said)]
    return pd.DataFrame(
        {"run": run, "round": turn, "agent": agent, "answer": answers, "truth": "A"}
    )


def _log() -> object:
    return mf.read_log(_debates(200), edges="complete")


def _trajectories(closure: str, agents: int) -> Path:
    def run(size: int) -> np.ndarray:
        about = _kernel(size), _population(agents), START, TIMES
        return mf.solve(*about, u=U, closure=closure).shares

    return Path(run, 3e-6)


def _sweep(closure: str) -> Path:
    def run(size: int) -> np.ndarray:
        found = mf.sweep(
            _kernel(), _population(100), u=np.linspace(0, 2, 10 * size), closure=closure
        )
        return found.to_frame().filter(like="share").to_numpy()

    return Path(run, 3e-6)


def _simulation(clock: str, agents: int) -> Path:
    def run(size: int) -> np.ndarray:
        about = _kernel(), _graph(agents), START, [5]
        return mf.simulate(*about, u=U, clock=clock, replicas=size).shares.mean(0)

    # The same random bits make the same runs, unless a chance is rounded the other way.
    return Path(run, 0.005)


def _gradient(size: int) -> np.ndarray:
    def last(u: float) -> jax.Array:
        about = _kernel(), _population(100), START, [5.0]
        return mf.solve(*about, u=u, closure="mean-field").shares[-1, 0]

    return np.asarray(jax.vmap(jax.grad(last))(np.linspace(0, 2, size // 10)))


def _per_agent(_: int) -> np.ndarray:
    return mf.solve_agents(_kernel(), _graph(1000), START, [5], u=U).shares


def _equilibria(_: int) -> np.ndarray:
    kernel = mf.Logit(["T", "H"], {"stay": 1.0, "share": 5.0, "to=T*u": 1.0})
    found = mf.equilibria(kernel, _population(100), u=0.1, closure="mean-field")
    return found.to_frame().filter(like="share").to_numpy()


def _contraction(_: int) -> np.ndarray:
    return np.asarray(mf.contraction(_kernel(), _population(100), u=U).slope)


def _fit(**options: object) -> Path:
    def run(_: int) -> np.ndarray:
        return mf.fit(_log(), _TERMS, **options).summary()["estimate"].to_numpy()

    return Path(run, 1e-3)


def _neural(_: int) -> np.ndarray:
    kernel = mf.fit(_log(), _TERMS, kind="neural", effects=None).kernel
    return np.asarray(kernel.probabilities(np.array([[4, 0], [2, 2], [0, 4]])))


def _curves(_: int) -> np.ndarray:
    kernel, population = mf.Logit(["T", "H"], {"to=T": 0.5, "share": 2.0}), _population(100)
    options = {"start": [0.3, 0.7], "closure": "mean-field"}
    shares = mf.solve(kernel, population, times=range(8), **options).shares
    table = pd.DataFrame(shares, columns=kernel.states).assign(time=range(8))
    found = mf.fit_curves(table, population, ["to=T", "share"], **options)
    return np.array([*found.kernel.coefficients.values()])


def _posterior(_: int) -> np.ndarray:
    found = mf.posterior(_log(), _TERMS, draws=800, warmup=100).summary()
    return found[["estimate", "std_error"]].to_numpy()


def _options(_: int) -> np.ndarray:
    return mf.forecast(_log(), 7, range(4)).shares


def _forecast(_: int) -> np.ndarray:
    return mf.forecast(_kernel(), _graph(100), [5], u=U, start=START).shares


def _placement(_: int) -> np.ndarray:
    options = {"trait": {"context": "supporting"}, "k": 5, "until": 3, "u": U, "replicas": 1024}
    return np.array(mf.place(_kernel(), _graph(100), START, clock="rounds", **options).share)


PATHS = {
    "Mean-field trajectories, 100 agents": _trajectories("mean-field", 100),
    "Mean-field trajectories, 10,000 agents": _trajectories("mean-field", 10_000),
    "Pair trajectories, 100 agents": _trajectories("pair", 100),
    "Gradients under `vmap`, in float32": Path(_gradient, 1e-3),
    "`solve_agents`, 1,000 agents": Path(_per_agent, 1e-3),
    "`simulate` on `rounds`, 10,000 agents": _simulation("rounds", 10_000),
    "`simulate` on `node`, 100 agents": _simulation("node", 100),
    "`equilibria`": Path(_equilibria, 3e-6),
    "Mean-field sweep": _sweep("mean-field"),
    "Pair sweep": _sweep("pair"),
    "`contraction`": Path(_contraction, 1e-4),
    "`fit`, with question effects": _fit(),
    "`fit`, a mixed logit": _fit(kind="mixed", random=["stay"], effects=None),
    "`fit`, a neural kernel": Path(_neural, 0.03),
    "`fit_curves`": Path(_curves, 1e-3),
    "`posterior`": Path(_posterior, 0.05),
    "`forecast` from a table of answers": Path(_options, 0.03),
    "`forecast` from a kernel": Path(_forecast, 0.005),
    "`place`": Path(_placement, 0.02),
}
