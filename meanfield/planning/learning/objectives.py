"""What a search raises: a graph's utility, simulated or real, and its predicted ACI."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
from jaxtyping import Bool, Float

from meanfield.data.errors import InputError
from meanfield.data.measures import measured
from meanfield.forecasting.designs import Design
from meanfield.kernels.base import AbstractKernel
from meanfield.planning.learning.space import Space
from meanfield.planning.problem import Problem, one_number
from meanfield.planning.trials import GraphTrials

Graphs = Bool[np.ndarray, "graph speaker listener"]
Objective = Callable[[Graphs, int], Float[np.ndarray, " graph"]]
"""Each graph's score in one trial. The second argument is a seed, which they share."""

Utility = Callable[[Sequence[nx.DiGraph], int], Any]
"""The same, as a caller writes it."""

# At this weight, one standard deviation of ACI is worth 0.075 of utility.
_USUAL_WEIGHT, _MEAN_ACI = 0.005, 100


def is_function(source: Any) -> bool:
    """Whether utility is to come from a caller's runs. Anything else had better be a kernel."""
    return callable(source) and not isinstance(source, AbstractKernel)


def simulated(problem: Problem, given: Design, space: Space, measure: str) -> Objective:
    """The measure in a few runs of the exact random process, at no cost in tokens."""
    trials = GraphTrials(problem, given, space.edges, space.room)
    return lambda graphs, seed: measured(trials([*map(space.wiring, graphs)], seed), measure).mean(
        1
    )


def real(utility: Any, space: Space) -> Objective:
    """A caller's function, which is asked about each distinct graph of a trial once."""

    def objective(graphs: Graphs, seed: int) -> Float[np.ndarray, " graph"]:
        distinct, which = np.unique(graphs, axis=0, return_inverse=True)
        given = utility([*map(space.graph, distinct)], seed)
        return _one_each(given, len(distinct), "the utility")[which.ravel()]

    return objective


@dataclass(frozen=True)
class Bonus:
    """λ × predicted ACI, for graphs on some agents that talk for so many rounds."""

    predictor: Callable[[Sequence[nx.DiGraph], int], Any]
    weight: float
    space: Space
    rounds: int

    @classmethod
    def of(
        cls, aci: Any, weight: Any, space: Space, until: float, tasks: Iterable[str] | None = None
    ) -> "Bonus":
        """From a predictor, or from a table of groups on whose `tasks` to fit one."""
        from meanfield.analyses.aci.predictor import fit_predictor

        weight = _USUAL_WEIGHT if weight is None else one_number(weight, "aci_weight")
        if weight < 0:
            raise InputError(f"aci_weight is {weight:g}. Give a number of at least 0.")
        if (until := one_number(until, "until")) <= 0:
            raise InputError(f"until is {until:g}. Give the rounds after the first answers.")
        predictor = aci if callable(aci) else fit_predictor(aci, tasks=tasks)
        # A group's rounds count its first answers, and `until` does not.
        bonus = cls(predictor, weight, space, round(until) + 1)
        bonus.predicted(space.given[None])  # an unknown model is refused before any is asked
        return bonus

    def predicted(self, graphs: Graphs) -> Float[np.ndarray, " graph"]:
        given = self.predictor([*map(self.space.graph, graphs)], self.rounds)
        return _one_each(given, len(graphs), "the predictor of ACI")

    def __call__(self, graphs: Graphs) -> Float[np.ndarray, " graph"]:
        """Less that of an average group, which moves no optimum and keeps scores readable."""
        return self.weight * (self.predicted(graphs) - _MEAN_ACI)


def with_bonus(objective: Objective, bonus: Bonus | None) -> Objective:
    if bonus is None:
        return objective
    return lambda graphs, seed: objective(graphs, seed) + bonus(graphs)


def _one_each(given: Any, graphs: int, name: str) -> Float[np.ndarray, " graph"]:
    try:
        scores = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        scores = np.array(np.nan)
    if scores.shape != (graphs,) or not np.isfinite(scores).all():
        raise InputError(
            f"{name} gave {reprlib.repr(given)} for {graphs} graphs. It must return one finite "
            "number for each."
        )
    return scores
