"""Forecasts of held-out runs, each from its own first answers and on its own network."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import softmax

from meanfield.data.log import Log
from meanfield.data.wiring import Wiring, read_wiring
from meanfield.dynamics.population import attributes_read, classify
from meanfield.dynamics.simulate import simulate
from meanfield.dynamics.solve import solve
from meanfield.inference.fit import fit
from meanfield.kernels.effects import for_question, over_questions
from meanfield.kernels.logit import Logit
from meanfield.report.runs import Split, UnavailableError, sample, spaced, split
from meanfield.report.scores import Forecast

REPLICAS = 400
_UNSEEN_DRAWS = 10
_MOST_RUNS = 200
_MOST_TIMES = 41
# Each shape of network is compiled anew, which takes seconds.
_MOST_SHAPES = 6
# Agents and edges times rounds, over all the runs that are forecast.
_MOST_WORK = 2e6


@dataclass(frozen=True)
class HeldOut:
    """Forecasts by a kernel that was fitted on other runs.

    Attributes:
        forecasts: Of the held-out runs, or of a sample if they are many.
        unseen: How many of those ask a question that the fit never saw.
        partial: How many leave out agents whose first answer is missing.
    """

    split: Split
    kernel: Logit
    forecasts: list[Forecast]
    unseen: int
    partial: int


@dataclass(frozen=True)
class _Case:
    """A run to forecast. `wiring` holds only the agents who gave a first answer."""

    run: str
    question: str
    u: float
    observed: pd.DataFrame
    wiring: Wiring
    start: dict[str, str]
    is_partial: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.start), len(self.wiring.speakers), len(self.observed)

    @property
    def work(self) -> float:
        return (len(self.start) + len(self.wiring.speakers)) * self.observed.index[-1]


def forecast_held_out(
    log: Log,
    runs: pd.DataFrame,
    observed: Mapping[str, pd.DataFrame],
    progress: Callable[[float], None],
) -> HeldOut:
    """Fit on some runs and forecast others. `progress` is told the fraction that is done."""
    parts = split(runs.loc[list(observed)])
    usable = [
        run
        for run in parts.held_out
        if runs.loc[run, ["question", "u"]].notna().all() and observed[run].index[0] == 0
    ]
    if not usable:
        raise UnavailableError(
            "No held-out run starts at time 0 and keeps to one question and one value of u."
        )
    # The first run stands for the others, because even building a large network takes long.
    affordable = np.clip(_MOST_WORK // _case(log, runs, observed, usable[0]).work, 1, _MOST_RUNS)
    cases = [_case(log, runs, observed, run) for run in sample(usable, int(affordable))]
    shapes = dict(Counter(case.shape for case in cases).most_common(_MOST_SHAPES))
    cases = [case for case in cases if case.shape in shapes]
    kernel = fit(log.select(runs=parts.fitted)).kernel
    forecasts = []
    for case in cases:
        forecasts.append(_forecast(kernel, case))
        progress(len(forecasts) / len(cases))
    unseen = sum(not _has_seen(kernel, case.question) for case in cases)
    return HeldOut(parts, kernel, forecasts, unseen, sum(case.is_partial for case in cases))


def _case(log: Log, runs: pd.DataFrame, observed: Mapping[str, pd.DataFrame], run: str) -> _Case:
    own = log.select(runs=[run])
    graph, start = own.graph(run), own.states_at(run, 0)
    is_partial = len(start) < len(graph)
    graph.remove_nodes_from(set(graph) - set(start))
    shares = observed[run].iloc[spaced(len(observed[run]), _MOST_TIMES)]
    question, u = runs.loc[run, ["question", "u"]]
    return _Case(run, question, float(u), shares, read_wiring(graph), start, is_partial)


def _forecast(fitted: Logit, case: _Case) -> Forecast:
    wiring, times = case.wiring, case.observed.index.to_numpy()
    first = [fitted.states.index(case.start[str(agent)]) for agent in wiring.agents]
    holds = np.eye(len(fitted.states))[first]
    kernels = _kernels(fitted, case, holds)
    population, classes = classify(wiring, attributes_read(wiring, fitted), None)
    by_class = pd.DataFrame(holds).groupby(classes).mean().to_numpy()
    mean_field = solve(kernels, population, by_class, times, u=case.u, tolerance=1e-4).shares
    replicas = REPLICAS // len(mean_field)
    simulated = simulate(kernels, wiring, case.start, times, u=case.u, replicas=replicas).shares
    observed = case.observed.to_numpy()
    runs = simulated.reshape(-1, *observed.shape)
    return Forecast.of(case.run, times, observed, mean_field.mean(0), runs)


def _has_seen(kernel: Logit, question: str) -> bool:
    """Whether the kernel knows the question, or takes all questions to be alike."""
    return kernel.effects is None or question in kernel.effects["questions"]


def _kernels(fitted: Logit, case: _Case, holds: Float[np.ndarray, "agent state"]) -> Logit:
    """An equally weighted batch: the question's own kernel, or else those it might have.

    A new question's first answers show how easy it is, so they weight the candidates.
    """
    if _has_seen(fitted, case.question):
        return jax.tree.map(np.atleast_1d, for_question(fitted, case.question))
    candidates, weights = over_questions(fitted)
    if (first := candidates.initial) is not None:
        traits = {name: values.to_numpy() for name, values in case.wiring.attributes.items()}
        chances = first.probabilities(np.zeros_like(holds), case.u, traits)[..., 0, :]
        weights = softmax(np.log(weights) + np.log((chances * holds).sum(-1) + 1e-300).sum(-1))
    drawn = np.searchsorted(weights.cumsum(), (np.arange(_UNSEEN_DRAWS) + 0.5) / _UNSEEN_DRAWS)
    return jax.tree.map(lambda values: np.broadcast_to(values, weights.shape)[drawn], candidates)
