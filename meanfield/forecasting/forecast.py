"""From a log straight to what a network will do."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError, notice
from meanfield.data.graphs.wiring import Graph, Wiring, read_wiring
from meanfield.data.logs import Log
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.notices import ignoring, once_each
from meanfield.data.tables import Table, require_column
from meanfield.dynamics.among import Among
from meanfield.dynamics.arguments import (
    Numbers,
    Start,
    as_numbers,
    as_whole,
)
from meanfield.dynamics.extrapolation import usual_u
from meanfield.dynamics.scenario import ControlLike, Scenario
from meanfield.dynamics.stubborn import Stubborn
from meanfield.forecasting.dealing import usual_deals
from meanfield.forecasting.designs import Effort, runs_of
from meanfield.forecasting.forecaster import Forecaster
from meanfield.forecasting.logged_traits import logged_traits, needs_states
from meanfield.forecasting.result import Forecast
from meanfield.forecasting.roles import Deals
from meanfield.inference.design import stored_decisions
from meanfield.inference.earliest import earliest_states
from meanfield.inference.ensemble import learn_ensemble
from meanfield.inference.notes import ranges
from meanfield.inference.options.fit import OptionFit
from meanfield.inference.result import Fit
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.ensemble import Ensemble
from meanfield.kernels.logit import Logit


def forecast(
    log: Log | Fit | AbstractKernel,
    graph: Graph | int | Sequence[Graph | int],
    times: Numbers,
    *,
    u: ControlLike | None = None,
    start: Start = None,
    question: object = None,
    clock: str | None = None,
    stubborn: Stubborn = None,
    nodes: Table | None = None,
    among: Among | None = None,
    probabilities: bool = True,
    replicas: int | None = None,
    seed: int = 0,
) -> Forecast:
    """Learn from a log, and forecast a network of such agents on questions like the log's.

    It simulates the network under many kernels that could have made the log, each on many
    questions. So its bands allow for uncertainty in the kernel, for the question, and for chance.

    Args:
        log: From `read_log`. To learn only once for many forecasts, give its `fit`, or a kernel.
        graph: Anything `simulate` takes, or a number of agents who all hear each other. A list of
            them gives one forecast, for a graph that is drawn from the list.
        times: When to report: in rounds, or in updates per agent.
        u: The control: a number or a function of time. By default the middle of the log's range.
        start: As in `simulate`. By default, agents answer first as those of the log did.
        question: One of the log's questions, to forecast that alone.
        clock: `"node"`, `"edge"`, `"rounds"` or `"turns"`. By default the log's own.
        stubborn: Agents who speak and never change, as in `simulate`.
        nodes: A table of node attributes.
        among: Count only the agents with these traits, as in `{"role": "honest"}`.
        probabilities: Over states, learn from the model's own probabilities if the log has them.
        replicas: About how many runs to simulate in all. By default, fewer for a larger network.
        seed: One seed gives one result on one kind of device.
    """
    if u is not None and not callable(u) and as_numbers(u, "u").ndim:
        raise InputError("forecast takes one u. Call it once for each, or use sweep.")
    wirings = [wiring_of(one, nodes) for one in _as_graphs(graph)]
    request = ForecastRequest(wirings, times, u, start, clock, stubborn, question)
    effort = Effort(replicas=replicas, seed=as_whole(seed, "seed", 0), among=among)
    source = log.kernel if isinstance(log, Fit) else log
    with once_each():
        if isinstance(source, AbstractKernel):
            return forecast_kernel(source, request, effort)
        return forecast_log(source, request, effort, probabilities)


class ForecastRequest(NamedTuple):
    """The arguments of `forecast` that make its scenarios, once the kernel is known.

    Attributes:
        elapsed: The rounds that a run had made before `start`.
    """

    wirings: Sequence[Wiring]
    times: Numbers
    u: ControlLike | None
    start: Start
    clock: str | None
    stubborn: Stubborn
    question: object = None
    elapsed: int = 0

    def scenarios(self, kernel: AbstractKernel) -> list[Scenario]:
        given = self.start, self.times, self.u, self.clock, self.stubborn
        made = (scenario_of(kernel, wiring, *given) for wiring in self.wirings)
        return [replace(scenario, elapsed=self.elapsed) for scenario in made]


def forecast_log(
    log: Log, request: ForecastRequest, effort: Effort, probabilities: bool = True
) -> Forecast:
    """Over the real options if the log has those, and else over its states."""
    log, question, seed = _with_a_choice(log), request.question, effort.seed
    moves = stored_decisions(log)[0]
    _check_before_fitting(log, moves, request, effort.replicas)
    fitted = OptionFit.of(log, seed) if Clock.of(request.clock or log.clock).in_rounds else None
    if fitted is not None and not needs_states(log, fitted.traits.unread, request.wirings[0]):
        options = fitted.sampled()
        if options.for_question(question) is not None:
            # No logit over states is fitted, since only its options would be run.
            seen = ranges(log, moves, [])
            kernel = Logit(log.states, {}, clock=log.clock, ranges=seen, options=options)
            return forecast_kernel(kernel, request, effort)

    traits, deals = logged_traits(log, request.wirings[0])
    if request.stubborn is None and STUBBORN in traits:
        request = request._replace(stubborn={})  # a trait that the kernels read
    ensemble = learn_ensemble(
        log, traits, question=question, probabilities=probabilities, seed=seed
    )
    if request.start is None and ensemble.kernels.initial is None:
        request = request._replace(start=_earliest_shares(log, moves))
    scenarios = request.scenarios(ensemble.kernels)
    return forecast_scenarios(ensemble, scenarios, [deals] * len(scenarios), effort)


def forecast_kernel(kernel: AbstractKernel, request: ForecastRequest, effort: Effort) -> Forecast:
    """With the uncertainty that the kernel records."""
    scenarios, question = request.scenarios(kernel), request.question
    options = scenarios[0].options_of(kernel)
    if options := options and options.for_question(question):
        ensemble = replace(Ensemble.at_estimate(kernel), options=options)
        return forecast_scenarios(ensemble, scenarios, [Deals()], effort)
    deals = [usual_deals(kernel, wiring, request.start) for wiring in request.wirings]
    return forecast_scenarios(Ensemble.of(kernel, question, effort.seed), scenarios, deals, effort)


def forecast_scenarios(
    ensemble: Ensemble, scenarios: Sequence[Scenario], deals: Sequence[Deals], effort: Effort
) -> Forecast:
    """Run each scenario as often, with the traits that its agents lack dealt anew in each run."""
    forecaster = Forecaster(ensemble, scenarios, deals, effort)
    forecaster.note_extrapolation()
    return forecaster()


def scenario_of(
    kernel: AbstractKernel,
    wiring: Wiring,
    start: Start,
    times: Numbers,
    u: ControlLike | None,
    clock: str | None,
    stubborn: Stubborn,
) -> Scenario:
    """A scenario whose agents may lack traits. By default u is the middle of the fitted range."""
    by = None if _is_per_class(start) else ()
    u = usual_u(kernel) if u is None else u
    return Scenario.on_graph(
        kernel, wiring, start, times, u=u, clock=clock, stubborn=stubborn, by=by
    )


def wiring_of(graph: Graph | int, nodes: Table | None) -> Wiring:
    """A number stands for so many agents who all hear each other."""
    if isinstance(graph, Integral):
        graph = as_whole(graph, "the number of agents", 1)
    return read_wiring(graph, nodes)


def _is_per_class(start: Start) -> bool:
    parts = start.values() if isinstance(start, Mapping) else np.atleast_1d(np.array(start, object))
    return any(np.iterable(part) and not isinstance(part, str) for part in parts)


def _as_graphs(graph: Any) -> Sequence[Graph | int]:
    """A list of pairs, or of a matrix's rows, is one graph."""
    if not isinstance(graph, list | tuple | range) or any(
        isinstance(x, list | tuple) for x in graph
    ):
        return [graph]
    if not graph:
        raise InputError("graph is an empty list. Give at least one network or size.")
    return [graph] if any(isinstance(x, np.ndarray) and x.ndim == 1 for x in graph) else graph


def _check_before_fitting(
    log: Log, moves: pd.DataFrame, request: ForecastRequest, replicas: int | None
) -> None:
    """Try the arguments on a blank kernel. Only a start for each class must wait for the fit."""
    require_column(moves, "from", "A forecast needs agents who answer more than once.")
    if (u := request.u) is not None and "u" not in moves and (callable(u) or u != 0):
        notice('The log has no column "u", so u changes nothing in this forecast.')
    blank = Logit(log.states, {}, clock=log.clock)
    with ignoring():
        own = request._replace(start=None) if _is_per_class(request.start) else request
        scenarios = own.scenarios(blank)
    for scenario in scenarios:
        scenario.held(log.states)
        runs_of(scenario, replicas, len(log.states))


def _with_a_choice(log: Log) -> Log:
    """A log in which all answers agree still shows that others are rare. Give those a state."""
    if not isinstance(log, Log) or len(log.states) > 1:
        return log
    (only,) = log.states
    other = {"T": "H", "H": "T", "D": "T"}.get(only, f"not {only}")
    notice(f'Every answer in the log is "{only}". The forecast adds the state "{other}".')
    rows = log._rows.drop(columns=[f"p_{only}", f"p_{other}"], errors="ignore")
    states = ("T", only) if other == "T" else (only, other)
    return replace(log, states=states, _rows=rows.assign(**{f"n_{other}": 0}))


def _earliest_shares(log: Log, rows: pd.DataFrame) -> dict[str, float]:
    if "agent" in rows:
        rows = earliest_states(log, rows)
    elif "step" in rows and Clock.of(log.clock).in_rounds:
        rows = rows[rows["step"] == rows["step"].min()]
    counts = rows.get("weight", pd.Series(1, rows.index)).groupby(rows["from"].to_numpy()).sum()
    shares = (counts / counts.sum()).to_dict()
    said = ", ".join(f"{state} {shares.get(state, 0):.2f}" for state in log.states)
    notice(
        f"The log has no first answers, so the forecast starts from its agents' earliest states "
        f"({said}), whatever the question. Give start= to choose."
    )
    return shares
