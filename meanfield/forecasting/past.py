"""A logged run cut in two: what had happened by some point, and the rest, which is to forecast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from meanfield.data.graphs.wiring import Wiring, read_wiring
from meanfield.data.logs import Log
from meanfield.data.tables.cells import label
from meanfield.dynamics.population import Population, classify, widened
from meanfield.dynamics.scenario import Scenario
from meanfield.inference.columns import is_amount
from meanfield.kernels.base import AbstractKernel

_MOST_TIMES = 1000


@dataclass(frozen=True, eq=False)
class CutRun:
    """One run at the point from which it is forecast.

    Attributes:
        seen: All that a method may learn from.
        wiring: The agents whose state is known at that point, and `start` their states.
        is_partial: Whether that leaves some out.
        stubborn: Those of them who never change, with their states.
        u: The control from then on, which is the user's to set and so is known.
        times: Counted from that point.
        observed: The shares at those times, which only scores may read.
        classes: A population, and each agent's class in it, from `with_classes`.
    """

    run: str
    now: float
    seen: Log
    wiring: Wiring
    start: dict[str, str]
    is_partial: bool
    stubborn: dict[str, str]
    u: float | Callable[[float], float]
    times: Float[np.ndarray, " time"]
    observed: Float[np.ndarray, "time state"]
    classes: tuple[Population, Int[np.ndarray, " agent"]] | None = None

    @property
    def holds(self) -> Float[np.ndarray, "agent state"]:
        """1 at each agent's state."""
        states = [self.start[str(agent)] for agent in self.wiring.agents]
        return np.eye(len(self.seen.states))[pd.Index(self.seen.states).get_indexer(states)]

    @property
    def work(self) -> float:
        """Agents and edges, times the time."""
        return (len(self.start) + len(self.wiring.speakers)) * self.times[-1]

    def on_graph(self, kernel: AbstractKernel) -> Scenario:
        return Scenario.on_graph(
            kernel, self.wiring, self.start, self.times, u=self.u, stubborn=self.stubborn
        )

    def by_class(self, kernel: AbstractKernel, clock: str | None = None) -> Scenario:
        assert self.classes is not None
        population, classes = self.classes
        held = pd.DataFrame(self.holds).groupby(classes).mean().reindex(range(len(population)))
        # A class that only other runs have counts for nothing, whatever its start.
        start = held.fillna(1 / held.shape[1]).to_numpy()
        return Scenario.on_population(kernel, population, start, self.times, u=self.u, clock=clock)


def cases(log: Log, train: int) -> list[CutRun]:
    """The runs that have something left after `train` transitions and any made at the same time."""
    # Counted at once, since selecting each of many short runs reads the whole log every time.
    moves, found = log.compact(["run"])[0], []
    sizes = moves["run"].value_counts() if "run" in moves else dict.fromkeys(log.runs, len(moves))
    for run in (run for run in log.runs if sizes[run] > train):
        own = log.select(runs=[run])
        now, shares = np.sort(own.times)[train - 1], own.shares().droplevel("run").dropna()
        later = shares[shares.index > now + 1e-9]
        if len(later) and own.times.max() > now and own.states_at(run, now):
            found.append(cut(own, now, later, _MOST_TIMES))
    return with_classes(found, ()) if found else []


def cut(own: Log, now: float, shares: pd.DataFrame, most_times: int) -> CutRun:
    """A log of one run, to be forecast from `now` at some of the times of its `shares`."""
    (run,), times = own.runs, own.times.to_numpy()
    graph, start = own.graph(run), own.states_at(run, now)
    is_partial, seen = len(start) < len(graph), own.head(int((times <= now).sum()))
    graph.remove_nodes_from(set(graph) - set(start))
    if now:
        _keep_to_known_kinds(graph, seen)
    stubborn = {agent: x for agent, x in own.stubborn.get(run, {}).items() if agent in start}
    u = _control(own.transitions[times > now], times[times > now] - now)
    shares = shares.iloc[
        np.linspace(0, len(shares) - 1, min(len(shares), most_times)).round().astype(int)
    ]
    ahead = shares.index.to_numpy(float) - now, shares.to_numpy()
    return CutRun(run, now, seen, read_wiring(graph), start, is_partial, stubborn, u, *ahead)


def with_classes(runs: Sequence[CutRun], traits: Sequence[str]) -> list[CutRun]:
    """All with one list of classes, so that their equations are compiled only once."""
    own = [classify(run.wiring, traits, run.stubborn) for run in runs]
    shared = widened([population for population, _ in own])
    return [
        replace(run, classes=(population, at[classes]))
        for run, (_, classes), (population, at) in zip(runs, own, shared, strict=True)
    ]


def _keep_to_known_kinds(graph: nx.DiGraph, seen: Log) -> None:
    """An agent of a kind that has not answered yet is taken to be of the commonest that has."""
    rows = seen.to_frame()
    for name in seen.traits:
        own = nx.get_node_attributes(graph, name)
        if not own or rows[name].isna().any():
            continue
        known, commonest = {*map(label, rows[name])}, rows[name].value_counts().idxmax()
        for agent in graph:
            if agent not in own or not (is_amount(rows[name]) or label(own[agent]) in known):
                graph.nodes[agent][name] = commonest


def _control(rows: pd.DataFrame, times: np.ndarray) -> float | Callable[[float], float]:
    """The u of the decisions that come next."""
    if "u" not in rows:
        return 0.0
    course = rows["u"].groupby(times).mean()
    if rows["u"].nunique() == 1:
        return float(rows["u"].iloc[0])
    ends, values = course.index.to_numpy()[:-1], course.to_numpy()
    return lambda t: float(values[np.searchsorted(ends, t + 1e-9, side="right")])
