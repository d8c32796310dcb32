"""Forecasts of held-out runs, each from its own first answers and on its own network."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from meanfield.data.logs import Log
from meanfield.data.tables.cells import label
from meanfield.dynamics.population import attributes_read
from meanfield.forecasting.designs import Effort
from meanfield.forecasting.forecast import forecast_scenarios
from meanfield.forecasting.forecaster import by_equations
from meanfield.forecasting.past import CutRun, cut, with_classes
from meanfield.forecasting.roles import Deals
from meanfield.inference.fit import fit
from meanfield.kernels.ensemble import Ensemble
from meanfield.kernels.logit import Logit
from meanfield.report.runs import Split, UnavailableError, sample, split
from meanfield.report.scores import ScoredRun

REPLICAS = 384
_UNSEEN_KERNELS = 10
_MOST_RUNS = 48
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
    forecasts: list[ScoredRun]
    unseen: int
    partial: int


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
        if pd.notna(runs.at[run, "question"])
        # Agents of a collected run all have the same u at any one time. A table's may not.
        and (pd.notna(runs.at[run, "u"]) or log.manifest)
        and observed[run].index[0] == 0
    ]
    if not usable:
        raise UnavailableError(
            "No held-out run starts at time 0 and keeps to one question and one value of u."
        )

    # The first run stands for the others, because even building a large network takes long.
    affordable = np.clip(_MOST_WORK // from_start(log, usable[0], observed).work, 1, _MOST_RUNS)
    chosen = [from_start(log, run, observed) for run in sample(usable, int(affordable))]
    shapes = dict(Counter(map(_shape, chosen)).most_common(_MOST_SHAPES))
    chosen = [run for run in chosen if _shape(run) in shapes]
    kernel, forecasts = fit(log.select(runs=parts.fitted)).kernel, []
    for made in forecast_runs(kernel, chosen, runs["question"]):
        forecasts.append(made)
        progress(len(forecasts) / len(chosen))
    unseen = sum(not _has_seen(kernel, runs.at[one.run, "question"]) for one in chosen)
    return HeldOut(parts, kernel, forecasts, unseen, sum(run.is_partial for run in chosen))


def from_start(log: Log, run: str, observed: Mapping[str, pd.DataFrame]) -> CutRun:
    """A run as it stood after its first answers."""
    return cut(log.select(runs=[run]), 0.0, observed[run], _MOST_TIMES)


def forecast_runs(
    fitted: Logit,
    runs: Sequence[CutRun],
    questions: pd.Series,
    replicas: int = REPLICAS,
    among: Sequence[CutRun] = (),
    *,
    by_agent: bool = False,
) -> Iterator[ScoredRun]:
    """The forecaster and the pair equations, under each question's own kernel if it has one.

    The equations also have the classes of `among`, so that a later call for those reuses them.
    With `by_agent` they have no classes, and follow each agent on the run's own network.
    """
    for run in with_classes([*runs, *among], attributes_read(runs[0].wiring, fitted))[: len(runs)]:
        question = questions[run.run]
        known = question if fitted.effects and _has_seen(fitted, question) else None
        draws, estimate = (
            _given_first_answers(one, run)
            for one in (Ensemble.of(fitted, known), Ensemble.at_estimate(fitted, known))
        )
        few = estimate.typical(_UNSEEN_KERNELS)
        typical = Ensemble(few, np.full((1, *few.batch_shape), 1 / few.batch_shape[0]))
        scenario = run.on_graph(fitted)
        if by_agent:
            path = by_equations(typical, scenario, "per-agent", 1e-3)
        else:
            path = by_equations(typical, run.by_class(fitted), "auto", 1e-4)
        made = forecast_scenarios(draws, [scenario], [Deals()], Effort(replicas))
        yield ScoredRun.of(run.run, run.observed, path.shares, made)


def _shape(run: CutRun) -> tuple[int, ...]:
    return len(run.start), len(run.wiring.speakers), len(run.times)


def _has_seen(kernel: Logit, question: str) -> bool:
    """Whether the kernel knows the question, or takes all questions to be alike."""
    return kernel.effects is None or question in kernel.effects["questions"]


def _given_first_answers(ensemble: Ensemble, run: CutRun) -> Ensemble:
    """A new question's first answers show how hard it is, so they weight the candidates."""
    if (first := ensemble.kernels.initial) is None or not ensemble.has_questions:
        return ensemble
    traits = {name: values.to_numpy() for name, values in run.wiring.attributes.items()}
    holds, u = run.holds, run.u(0) if callable(run.u) else run.u
    chances = first.probabilities(np.zeros_like(holds), u, traits)[..., 0, :]
    evidence = np.log((chances * holds).sum(-1) + 1e-300).sum(-1).reshape(ensemble.weights.shape)
    counts = dict(zip(first.states, holds.sum(0), strict=True))
    options = ensemble.options
    # A held-out run may be of a kind, such as a model, that no fitted run was.
    is_known = options and all(
        {*map(label, traits[name])} <= {*map(label, table[name])}
        for table in (options.questions, options.agents)
        for name in {*options.traits} & {*table} & {*traits} - {*options.terms.units}
    )
    options = options.given_first_answers(counts, u) if options and is_known else None
    weights = softmax(np.log(ensemble.weights) + evidence, axis=1)
    return replace(ensemble, weights=weights, options=options)
