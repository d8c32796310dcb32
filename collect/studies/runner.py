"""Collect a study into a run folder, or finish one that was interrupted."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from collect.engines.base import Engine, StoppedError
from collect.protocols.network import Conversation
from collect.protocols.records import optional_columns
from collect.studies import resuming
from collect.studies.batches import REPLAYED, Progress, batches, catch_up
from collect.studies.budget import Account
from collect.studies.engines import Given, bare_engines, in_use
from collect.studies.grid import Grid
from collect.studies.lengths import capacities
from collect.studies.screening import is_checked, screen
from collect.studies.study import Study
from meanfield.data.run_writer import require_same, require_vacant, write_run
from meanfield.data.runs import (
    Run,
    by_status,
    is_run_folder,
    lost_rationales,
    read_manifest,
    read_run,
)
from meanfield.data.spending import Ledger

_LARGE = 200_000
# Fewer missing replies than this say little about the rest.
_TELLING = 20
_CONTROLS = {
    "passage": "the fraction of the supporting passage that an agent sees",
    "unlabelled": "the fraction of its passage that an agent sees",
    "rationale": "the most tokens of rationale that go with an agent's answer",
    "deliberation": "the number of steps for which an agent deliberates",
}
_MENDS = {
    "failed": "Check the server, and run the same command to go on.",
    "cut off": 'Raise "reply_tokens", "thought_tokens" or "rationale", and use another folder.',
}


def run_study(
    study: Study,
    out: str | os.PathLike[str],
    *,
    engine: Given = None,
    progress: Progress = lambda done, total: None,
) -> Run:
    """Make every decision of `study` that the folder `out` does not hold yet.

    Args:
        study: What to run.
        out: A new or empty folder, or one that holds this same study.
        engine: Answers in place of the study's models: one for them all, or one for each name.
            It is closed afterwards.
        progress: Is told the number of decisions made and the total.

    Returns:
        The folder's content. Past 200,000 decisions, a table is read only when it is first used.

    Raises:
        StoppedError: The budget is spent, or a server is out of service. Call again to resume.
    """
    grid = Grid(study)
    agents, edges = grid.agents(), grid.edges()
    sources, settings = grid.sources, resuming.study_settings(grid)
    if is_run_folder(out):
        stored = read_manifest(out)
        resuming.require_same_study(out, grid, stored["study"])
        sources, settings = resuming.pinned(sources, stored), stored["study"]
        require_same(out, settings, agents, edges)
        if resuming.is_finished(out):
            return read_run(out, check=grid.decisions <= _LARGE)
    else:
        require_vacant(out)
    bare, account = bare_engines(sources, engine), Account(study.budget)

    def release(key: str) -> None:
        bare[key].close()

    with in_use(bare, sources, account) as engines:
        conversations = list(map(Conversation, grid.setups, capacities(grid.setups, engines)))
        manifest = _manifest(grid, agents, engines, settings)
        with write_run(out, manifest, agents, edges) as writer:
            resuming.require_same_models(out, manifest, read_manifest(out))
            account.keep_in(Ledger(writer.folder))
            for part in range(writer.parts):
                catch_up(conversations, writer.stored(part, REPLAYED), str(out))
            if is_checked(grid) and not writer.parts:
                screen(grid.setups, engines, release)
            collected = batches(conversations, engines, progress, release)
            for batch in _fit_to_log(collected, study.max_missing, account):
                writer.append(batch)
    return read_run(out, check=grid.decisions <= _LARGE)


def check_study(study: Study, *, engine: Given = None) -> pd.DataFrame:
    """Only the checks that come before a long run: that prompts fit, and that the models respond.

    The table is that of `screening.screen`. Its calls go to the reply cache, for the run to use.
    """
    grid = Grid(study)
    bare = bare_engines(grid.sources, engine)
    with in_use(bare, grid.sources, Account(study.budget)) as engines:
        capacities(grid.setups, engines)
        return screen(grid.setups, engines, lambda key: bare[key].close())


def _fit_to_log(collected: Iterable[pa.Table], most: float, account: Account) -> Iterator[pa.Table]:
    """The batches, with one whose calls failed held back until a later call has been answered.

    Failures may be the start of an outage. If the run stops first, resuming makes them again.
    """
    held: list[pa.Table] = []
    paid = 0
    for batch in collected:
        _require_answers(batch, most)
        if account.spent.calls > paid or sum(map(len, held)) > _LARGE:
            yield from held
            held = []
        paid = account.spent.calls
        if held or any("failed" in missing for missing, _ in _missing(batch).values()):
            held.append(batch)
        else:
            yield batch
    yield from held


def _missing(batch: pa.Table) -> dict[str, tuple[Counter[str], int]]:
    """Of replies and of rationales: the statuses of those missing, and how many were asked for."""
    statuses = batch["status"].value_counts().to_pylist()
    missing = Counter({s["values"]: s["counts"] for s in statuses if s["values"] != "answered"})
    found = {"replies": (missing, len(batch))}
    if "message" in batch.column_names:
        found["rationales"] = (lost_rationales(batch), len(batch["message_status"].drop_null()))
    return found


def _require_answers(batch: pa.Table, most: float) -> None:
    """Stop rather than pay for a log that is mostly holes."""
    for what, (missing, asked) in _missing(batch).items():
        if missing.total() >= _TELLING and missing.total() > most * asked:
            mend = _MENDS.get(missing.most_common(1)[0][0], "Try another model or prompt.")
            raise StoppedError(
                f"Stopped: {missing.total():,} of a batch's {asked:,} {what} are missing "
                f"({by_status(missing)}). {mend} To log them as missing instead, raise "
                '"max_missing" in the study.'
            )


def _manifest(
    grid: Grid, agents: pd.DataFrame, engines: Mapping[str, Engine], settings: Mapping[str, Any]
) -> dict[str, Any]:
    study, columns = grid.study, optional_columns(grid.setups)
    kinds = {"i": "integer", "f": "number", "b": "boolean"}
    for name in agents.columns.difference(["run", "agent", *grid.traits], sort=False):
        columns["transitions"][name] = kinds.get(agents[name].dtype.kind, "text")
    unlabelled = study.control == "passage" and not any(q.is_labelled for q in study.questions)
    return {
        "states": list(study.questions[0].states),
        "clock": study.clock,
        "traits": grid.traits,
        "columns": columns,
        "control": _CONTROLS["unlabelled" if unlabelled else study.control],
        **resuming.model_records(grid.sources, engines),
        "seeds": study.seeds,
        "decisions": grid.decisions,
        "versions": resuming.versions(),
        "study": settings,
    }
