"""What is known of each run of a log, and which runs to hold out of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from meanfield.analyses.manifests import open_run
from meanfield.data.errors import InputError
from meanfield.data.logs import Log, read_log
from meanfield.data.notices import ignoring

Item = TypeVar("Item")


class UnavailableError(InputError):
    """The log cannot support a part of the report. The message is one sentence that says why."""


@dataclass(frozen=True)
class Split:
    """Runs to fit on and runs to forecast. `seeds` are the held-out ones, if seeds decided."""

    fitted: list[str]
    held_out: list[str]
    seeds: list[str]


def logs_by_clock(folder: Path, **reading: Any) -> dict[str, Log]:
    """A folder's runs on each clock, since a kernel holds for one. The study's first is first."""
    run = open_run(folder)
    study, first = run.manifest["study"], run.manifest["clock"]
    if not any("clock" in keys for keys in [study.get("grid", {}), *study.get("arms", [])]):
        return {first: _lean(read_log(folder, **reading))}
    rows = run.columns("transitions", ["run", "clock"]).to_pandas()
    logs = {}
    for clock in sorted(rows["clock"].unique(), key=lambda clock: clock != first) or [first]:
        with ignoring(f"{folder} was logged on the clock"):
            log = _lean(read_log(folder, **reading | {"clock": clock}))
        logs[clock] = log.select(runs=rows["run"][rows["clock"] == clock].unique())
    return logs


def _lean(log: Log) -> Log:
    """Without the lists of those heard, which nothing here reads, and are a third of its memory."""
    return replace(log, _rows=log._rows.drop(columns="heard", errors="ignore"))


def describe_runs(log: Log) -> pd.DataFrame:
    """Each run's `question`, `u` and `seed`, and whether it has `stubborn` agents.

    The first three are blank where the run has none or several.
    """
    rows = log.to_frame()
    rows = rows if "run" in rows else rows.assign(run=log.runs[0])
    rows = rows.assign(question=rows.get("question", rows["run"]), u=rows.get("u", 0.0))
    groups = rows.reindex(columns=["run", "question", "u", "seed"]).groupby("run", sort=False)
    runs = groups.first().where(groups.nunique() == 1)
    return runs.assign(stubborn=runs.index.isin(log.stubborn))


def observed_shares(log: Log) -> dict[str, pd.DataFrame]:
    """The shares by time, for each run in which anything was seen after the first answers."""
    if not {"agent", "from"} <= set(log.compact(["agent", "from"])[0]):
        raise UnavailableError("The log does not follow named agents over time.")
    runs = log.shares().dropna().groupby(level="run", sort=False)
    followed = {run: shares.droplevel("run") for run, shares in runs if len(shares) > 1}
    if not followed:
        raise UnavailableError("No run goes beyond its first answers.")
    return followed


def split(runs: pd.DataFrame) -> Split:
    """Hold out a third of the seeds, since runs of one seed share a network, or else of runs."""
    if len(runs) < 2:
        raise UnavailableError(
            "The log has only one run, and a fair forecast must be fitted on others."
        )
    by_seed = runs["seed"].notna().all() and runs["seed"].nunique() > 1
    units = runs["seed"] if by_seed else runs.index.to_series()
    distinct = units.unique().tolist()
    count = max(1, len(distinct) // 3)
    chosen = distinct[-count:] if by_seed else sample(distinct, count)
    held = units.isin(chosen)
    seeds = [str(seed) for seed in chosen] if by_seed else []
    return Split(runs.index[~held].tolist(), runs.index[held].tolist(), seeds)


def sample(items: Sequence[Item], most: int) -> list[Item]:
    """Up to `most` items in their own order, drawn at random but alike every time."""
    drawn = np.random.default_rng(0).permutation(len(items))[:most]
    return [items[i] for i in np.sort(drawn)]


def spaced(length: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced positions, including the first and the last."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int)
