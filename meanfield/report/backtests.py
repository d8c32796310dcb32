"""A backtest of as many runs as a report can wait for."""

from collections.abc import Callable

import pandas as pd

from meanfield.data.log import Log
from meanfield.inference.forecasting.backtest import backtest
from meanfield.report.runs import UnavailableError, sample

TRAIN = 150
METHODS = {
    "persistence": "nothing changes",
    "paper-table": "the paper's equations, on the frequencies of answers",
    "paper-logit": "the paper's equations, on a logit",
    "best": "the default forecaster, which simulates the real network",
}

_MOST_RUNS = 6
# Each network is compiled anew, and runs of one seed share theirs.
_MOST_NETWORKS = 3
_MOST_TRANSITIONS = 500_000


def backtest_some(
    log: Log, runs: pd.DataFrame, progress: Callable[[float, float], None]
) -> pd.DataFrame:
    """The scores of a sample of the runs that are long enough."""
    moves = log.transitions
    sizes = moves["run"].value_counts() if "run" in moves else pd.Series(len(moves), log.runs)
    runs = runs[sizes.reindex(runs.index) >= 2 * TRAIN]
    if runs.empty:
        raise UnavailableError(
            f"It learns from a run's first {TRAIN} transitions, and no run has twice that many."
        )
    network = runs["seed"] if runs["seed"].notna().all() else runs.index.to_series()
    runs = runs[network.isin(sample(network.unique().tolist(), _MOST_NETWORKS))]
    chosen = sizes[sample(runs.index.tolist(), _MOST_RUNS)]
    chosen = chosen[chosen.cumsum() <= _MOST_TRANSITIONS]
    if chosen.empty:
        raise UnavailableError("These runs are too large to wait for here: use meanfield backtest.")
    return backtest(log.select(runs=chosen.index), TRAIN, progress=progress)
