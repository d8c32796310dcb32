"""A log of decisions, from a run folder, a table, transcripts, traces or histories."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from meanfield.data.clocks import CLOCKS, Clock, ClockName, as_clock
from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.files.reading import as_path, suffix
from meanfield.data.graphs.edges import Reading
from meanfield.data.logs.answers import answer_decisions, answer_states, check_answers, how_to_map
from meanfield.data.logs.decisions import LABELS, NUMBERS, Log
from meanfield.data.logs.networks import Edges, LogEdges, read_log_edges
from meanfield.data.logs.roles import SCRIPTED, has_scripted
from meanfield.data.logs.states import as_states, occurring_in
from meanfield.data.logs.transcripts import debate_answers, find_debates, report_unclear
from meanfield.data.logs.transitions import (
    check_counts,
    check_options,
    make_numbers,
    respell_state_columns,
    transition_states,
)
from meanfield.data.runs import check_progress, is_run_folder, read_run
from meanfield.data.tables import Table, numbers, origin, read_table, require_column, where
from meanfield.data.tables.codes import coded, consolidated, decoded, factorize, release_memory
from meanfield.data.tables.headings import MAPPABLE, as_mapping
from meanfield.data.tables.lookalikes import STORED, check_labels
from meanfield.data.tables.records import PARQUET
from meanfield.data.traces import find_calls, read_trace
from meanfield.data.truths import TruthSource, read_truths

# A library's own history may be an object of any class.
LogSource: TypeAlias = Table | object

_NEEDS = 'A log has "round", "agent" and "answer", or "from" and "to".'


def read_log(
    source: LogSource,
    *,
    truth: TruthSource | None = None,
    edges: Edges | None = None,
    directed: bool | None = None,
    undirected: bool | None = None,
    weights: Literal["ignore"] | None = None,
    states: Sequence[str] | None = None,
    clock: str | None = None,
    columns: Mapping[str, str] | None = None,
    leading_wrong: bool = False,
) -> Log:
    """Read what agents decided, and what they had heard.

    Args:
        source: A run folder, a transitions or answers table as a path or a DataFrame, debate
            transcripts, or traces and message histories: a file, a folder, a list of files, or
            the objects themselves.
        truth: The right answers: a table with `question` (or `run`) and `truth`, or a dict.
        edges: Who speaks to whom, which an answers table needs: "complete", anything that
            `read_graph` reads, or one graph per run as an edge table with a column `run`, a dict
            or a folder. Debates are complete by default, and a trace's prompts show its edges.
        directed: Only the source of each of `edges` speaks, as in `read_graph`.
        undirected: Every one of `edges` runs both ways.
        weights: "ignore" to accept `edges` whose weights are unequal.
        states: The states and their order, where the log should not decide.
        clock: The schedule that the agents kept, where the log does not say.
        columns: What the table calls each column, as in `{"agent": "speaker"}`. `source` and
            `target` name columns of the edges.
        leading_wrong: Keep each question's leading wrong answer apart from the rest, as state L.

    Returns:
        The decisions, each with the states that its agent had heard.
    """
    reading = Reading.of(directed, undirected, weights)
    return read_log_with(source, edges, reading, states, clock, columns, leading_wrong, truth)


def read_log_with(
    source: LogSource,
    edges: Edges | None,
    reading: Reading,
    states: Sequence[str] | None = None,
    clock: str | None = None,
    columns: Mapping[str, str] | None = None,
    leading_wrong: bool = False,
    truth: TruthSource | None = None,
) -> Log:
    """`read_log`, with what is said of the edges in one piece."""
    named = None if states is None else as_states(states)
    of_log, of_edges = _share_out(as_mapping(columns))
    truths = None if truth is None else read_truths(truth)
    if not of_log and (calls := find_calls(source)) is not None:
        trace = read_trace(calls, source, truths, clock, needs_edges=edges is None)
        report_unclear(trace.answers)
        wired = LogEdges(trace.edges) if edges is None else edges
        table = trace.answers.drop(columns=["reply", "hears", "clock"])
        reading = dataclasses.replace(reading, columns=of_edges)
        return _from_answers(table, wired, reading, named, clock or trace.clock, leading_wrong)
    if _is_folder(source):
        _refuse(source, "has its own truths", truth=truth is not None)
        _refuse(source, "has its own edges", edges=edges is not None, undirected=reading.undirected)
        _refuse(source, "its layout is fixed", columns=bool(columns), leading_wrong=leading_wrong)
        return _from_folder(as_path(str(source)), named, clock)

    if (debates := find_debates(source)) is not None:
        replies = debate_answers(debates, "the log" if debates is source else str(source), truths)
        report_unclear(replies)
        table = replies.drop(columns="reply")
        edges = "complete" if edges is None else edges
    else:
        table = _read_table(source, of_log)
    if table.empty:
        raise InputError(f"{origin(table)} has no rows. Give a log with some decisions in it.")
    if edges is not None:
        table = table.assign(**{name: decoded(table[name]) for name in LABELS if name in table})
    reading = dataclasses.replace(reading, columns=of_edges)
    if _holds_answers(table, has_edges=edges is not None):
        table = truths.join(table) if truths and debates is None else table
        return _with_roles(_from_answers(table, edges, reading, named, clock, leading_wrong))

    require_column(table, "to", f"{_NEEDS} {MAPPABLE}")
    if truths:
        raise InputError(f"{origin(table)} holds states, not answers. Leave truth out.")
    if leading_wrong:
        raise InputError(
            f"{origin(table)} holds states, not answers, so no wrong answer can be set apart. "
            'Give an answers table with a "truth", or leave leading_wrong out.'
        )
    if edges is None and reading.undirected:
        raise InputError(f"{origin(table)} is read with no edges. Leave undirected out.")
    network = None if edges is None else read_log_edges(edges, table, reading)
    return _with_roles(_from_transitions(_with_attributes(table, network), network, named, clock))


def _read_table(source: LogSource, columns: Mapping[str, str]) -> pd.DataFrame:
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise InputError(
            f"the log is a {type(source).__name__}, and holds no spans or messages. Give those, "
            "a path or a DataFrame."
        )
    table = read_table(
        source, name="the log", labels=LABELS, known=NUMBERS, columns=columns, coded=True
    )
    check_labels(table)
    return table


def _refuse(folder: object, reason: str, **is_given: bool) -> None:
    """Refuse an option that a run folder has no use for."""
    if given := [option for option in is_given if is_given[option]]:
        raise InputError(f"{folder} is a run folder and {reason}. Leave {given[0]} out.")


def _holds_answers(table: pd.DataFrame, *, has_edges: bool) -> bool:
    """Whether it is an answers table, and not one of transitions."""
    has = set(table.columns)
    if not has & {"from", "to", "answer", "round"}:
        raise InputError(
            f"{origin(table)} has the columns {listing(table.columns, 12)}. {_NEEDS} "
            + how_to_map(table)
        )
    # Beside edges and all of an answers table's columns, a lone "to" is an addressee.
    is_addressee = has_edges and has >= {"round", "agent", "answer"}
    return "from" not in has and ("to" not in has or is_addressee)


def _with_roles(log: Log) -> Log:
    return dataclasses.replace(log, _has_scripted=has_scripted(log._rows))


def _is_folder(source: object) -> bool:
    """Whether `source` should be a run folder. A Parquet table may be a folder too."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = as_path(source)
    return path.is_dir() and (is_run_folder(path) or suffix(path) not in PARQUET)


def _share_out(mapping: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The pairs that are about the log, and those that are about its edges."""
    ends = ("source", "target")
    of_edges = {
        key: value
        for key, value in mapping.items()
        if (key in ends and value not in ("truth", "answer"))
        or (value in ends and key not in LABELS)
    }
    own = {key: value for key, value in mapping.items() if key not in of_edges}
    return own, of_edges | {key: value for key, value in own.items() if "run" in (key, value)}


def _from_folder(path: Path, states: tuple[str, ...] | None, clock: str | None) -> Log:
    run = read_run(path, check=False)
    check_progress(run, len(run.transitions))
    table, manifest = run.transitions, run.manifest
    # A model is offered "I don't know". A function has that state only if it says so unasked.
    if states is None and _is_of_functions(manifest) and not _has_state(table, "D"):
        table = table.drop(columns=["n_D", "p_D"])
        manifest = manifest | {"states": manifest["states"][:-1]}
    for name in (name for name in LABELS if name in table):
        table[name] = coded(*factorize(table[name]), like=table[name])
        release_memory()
    table.attrs = {"origin": str(path), STORED: True}
    log = _from_transitions(table, LogEdges(run.edges), states or manifest["states"], clock)
    first = log._first & (table["time"] == 0).to_numpy()
    agents = run.agents if "probed" in run.manifest else None
    scripted = bool(table["role"].isin(SCRIPTED).any())
    return dataclasses.replace(
        log, manifest=manifest, _first=first, _agents=agents, _has_scripted=scripted
    )


def _has_state(table: pd.DataFrame, state: str) -> bool:
    return bool((table[["from", "to"]] == state).any(axis=None) or table[f"n_{state}"].any())


def _is_of_functions(manifest: Mapping[str, Any]) -> bool:
    settings = [model.get("settings") for model in manifest.get("models", [{}])]
    return bool(settings) and all(own == {"kind": "function"} for own in settings)


def _from_transitions(
    table: pd.DataFrame, network: LogEdges | None, given: Sequence[str] | None, clock: str | None
) -> Log:
    respell_state_columns(table, given)
    states = transition_states(table, given)
    first = table["from"].isna().to_numpy() if "from" in table else np.zeros(len(table), dtype=bool)
    check_counts(table, states)
    check_options(table, states, first)
    release_memory()
    if "step" in table:
        check = numbers if pd.api.types.is_numeric_dtype(table["step"]) else make_numbers
        check(table, "step", blank=first)
    if (blank := table["to"].isna()).any() and "status" not in table:
        notice(f'{where(table, blank)[0]}: "to" is blank. Such rows ({blank.sum():,}) are skipped.')
    return Log(states, _clock(table, clock, None), None, consolidated(table), first, network)


def _from_answers(
    table: pd.DataFrame,
    edges: Edges | LogEdges | None,
    reading: Reading,
    given: Sequence[str] | None,
    clock: str | None,
    leading_wrong: bool,
) -> Log:
    check_answers(table)
    if edges is None:
        raise InputError(
            f"{origin(table)} is an answers table, so it needs edges (--edges, or edges=): a file "
            'of who speaks to whom, or "complete" if everyone hears everyone.'
        )
    network = edges if isinstance(edges, LogEdges) else read_log_edges(edges, table, reading)
    state, states = answer_states(table, given, leading_wrong=leading_wrong)
    own = _clock(table, clock, "rounds")
    rows = answer_decisions(_with_attributes(table, network), state, states, network, Clock.of(own))
    respell_state_columns(rows, states)
    first = (rows["time"] == 0).to_numpy()
    check_options(rows, states, first)
    return Log(states, own, None, rows.assign(clock=own), first, network)


def _with_attributes(table: pd.DataFrame, network: LogEdges | None) -> pd.DataFrame:
    """The table, with the graph's node attributes as further traits."""
    if network is None or "agent" not in table:
        return table
    return table.assign(**network.traits(table, skip={*table.columns, *LABELS, *NUMBERS}))


def _clock(table: pd.DataFrame, asked: str | None, usual: ClockName | None) -> ClockName | None:
    logged = occurring_in(table["clock"]) if "clock" in table else []
    if unknown := [name for name in logged if name not in CLOCKS]:
        place, row = where(table, table["clock"].isin(unknown))
        raise InputError(
            f'{place}: clock "{row["clock"]}" is unknown. {suggestion(row["clock"], CLOCKS)}'
        )
    if asked is None and len(logged) > 1:
        raise InputError(
            f"{origin(table)} mixes the clocks {listing(logged)}. Keep the rows of one, or pool "
            "them by naming one in clock=."
        )
    if asked is None:
        return as_clock(logged[0]) if logged else usual
    clock, own = as_clock(asked), logged or [usual or asked]
    # An answers table that names no clock may as well be of turns as of rounds.
    if own != [clock] and (logged or not Clock(clock).in_rounds):
        notice(f'{origin(table)} was logged on the clock {listing(own)} but is read as "{clock}".')
    return clock
