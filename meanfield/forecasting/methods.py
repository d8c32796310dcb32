"""The forecasters that a backtest compares.

The paper is "Collaborative QA using Interacting LLMs".
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from meanfield.data.clocks import Clock
from meanfield.data.logs import Log
from meanfield.data.notices import ignoring
from meanfield.dynamics.solve import solve_scenario
from meanfield.forecasting.designs import Effort
from meanfield.forecasting.forecast import ForecastRequest, forecast_log
from meanfield.forecasting.past import CutRun
from meanfield.inference.default_terms import intercepts
from meanfield.inference.logit import fit_logit
from meanfield.inference.table import fit_table
from meanfield.kernels.base import AbstractKernel


class BacktestPrediction(NamedTuple):
    """Shares, and their 90% band if the method gives one."""

    shares: Float[np.ndarray, "time state"]
    band: Float[np.ndarray, "2 time state"] | None = None


def persistence(case: CutRun, seed: int) -> BacktestPrediction:
    """Nothing changes."""
    return BacktestPrediction(np.tile(case.holds.mean(0), (len(case.times), 1)))


def paper_table(case: CutRun, seed: int) -> BacktestPrediction:
    """The paper's equations, on the frequencies of the answers given."""
    with ignoring():
        return _by_degree(fit_table(case.seen, probabilities=False).kernel, case)


def paper_logit(case: CutRun, seed: int) -> BacktestPrediction:
    """The paper's equations, on a logit with its own constants and slopes for each state left."""
    with ignoring():
        fitted = fit_logit(case.seen, _paper_terms(case.seen), effects=None, probabilities=False)
        return _by_degree(fitted.kernel, case)


def best(case: CutRun, seed: int) -> BacktestPrediction:
    """`forecast`, as it is."""
    request = ForecastRequest([case.wiring], case.times, case.u, case.start, None, case.stubborn)
    made = forecast_log(case.seen, request._replace(elapsed=int(case.now)), Effort(seed=seed))
    return BacktestPrediction(made.shares, made.band())


METHODS: dict[str, Callable[[CutRun, int], BacktestPrediction]] = {
    "persistence": persistence,
    "paper-table": paper_table,
    "paper-logit": paper_logit,
    "best": best,
}


def _paper_terms(seen: Log) -> list[str]:
    states, moves = seen.states, seen.transitions
    choices = [*intercepts(states), *(f"to={state}*share" for state in states)]
    if "u" in moves and moves["u"].nunique() > 1:
        choices += [f"{intercept}*u" for intercept in intercepts(states)]
    return [f"from={state}*{choice}" for state in states for choice in choices]


def _by_degree(kernel: AbstractKernel, case: CutRun) -> BacktestPrediction:
    """Classes by degree alone, all updating at one rate: the paper's equation 1.

    A run in rounds gets that equation's form for rounds, since the other would be a straw man.
    """
    clock = Clock.ROUNDS if Clock.of(None, case.seen.clock).in_rounds else Clock.NODE
    return BacktestPrediction(
        solve_scenario(kernel, case.by_class(kernel, clock), "mean-field", 1e-4).shares
    )
