"""Testing forecasters on the runs of a log."""

from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from meanfield.data.errors import InputError, listing, notice, one_of
from meanfield.data.logs import Log
from meanfield.data.notices import ignoring, once_each
from meanfield.dynamics.arguments import as_whole
from meanfield.forecasting.methods import METHODS
from meanfield.forecasting.past import cases
from meanfield.forecasting.scores import scores
from meanfield.inference.design import decisions


def backtest(
    log: Log,
    train: int = 150,
    *,
    methods: Sequence[str] = tuple(METHODS),
    seed: int = 0,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> pd.DataFrame:
    """Learn from the start of each run, and of no other, and forecast the rest of it.

    Args:
        log: From `read_log`. It must follow named agents on a known network.
        train: How many transitions to learn from, besides the first answers. A round that this
            ends in is completed.
        methods: Any of "persistence", "paper-table", "paper-logit" and "best", which is `forecast`.
        seed: For the simulated runs.
        progress: Is told the number of runs done and the total.

    Returns:
        A row for each `run` and `method`, with `correlation`, `kl`, `mae` and `coverage`. Only
        "best" has a band, so the others' coverage is blank.
    """
    decisions(log)
    train, seed = as_whole(train, "train", 1), as_whole(seed, "seed", 0)
    names = _as_methods(methods)
    found, runs = cases(log, train), log.runs
    if not found:
        raise InputError(
            f"no run has anything left to forecast after {train:,} transitions; they average "
            f"{len(log.transitions) / len(runs):,.0f}. Give a smaller train."
        )
    if short := sorted(set(runs) - {case.run for case in found}):
        notice(
            f"{len(short):,} of the {len(runs):,} runs have nothing left to forecast after "
            f"{train:,} transitions, and are left out: {listing(short)}."
        )
    rows = []
    # A forecast is scored here on how it turned out, extrapolated or not.
    with once_each(), ignoring("This is extrapolation"):
        for done, case in enumerate(found, 1):
            for name in names:
                try:
                    made = METHODS[name](case, seed)
                except InputError as error:
                    raise InputError(f'in the start of run "{case.run}": {error}') from None
                rows.append({"run": case.run, "method": name, **scores(case.observed, *made)})
            progress(done, len(found))
    return pd.DataFrame(rows)


def by_method(table: pd.DataFrame) -> pd.DataFrame:
    """A backtest's mean scores for each method."""
    return table.drop(columns="run").groupby("method", sort=False).mean()


def _as_methods(methods: Sequence[str]) -> list[str]:
    is_one = isinstance(methods, str) or not isinstance(methods, Iterable)
    names = list(dict.fromkeys(map(str, [methods] if is_one else methods)))
    return [one_of(name, METHODS, "method") for name in names or [""]]
