"""A log of decisions, from a run folder, a transitions table or an answers table."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from meanfield.data import history
from meanfield.data.answers import answer_decisions, answer_states, check_answers
from meanfield.data.cells import label
from meanfield.data.clocks import CLOCKS, Clock, as_clock
from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.graphs import Network
from meanfield.data.log_edges import LogEdges, read_log_edges
from meanfield.data.runs import read_run
from meanfield.data.states import as_states
from meanfield.data.tables import Table, numbers, origin, read_table, require_column, where
from meanfield.data.transitions import check_counts, check_options, transition_states

_LABELS = ("run", "question", "agent", "from", "to", "answer", "truth", "clock")
_NUMBERS = ("round", "step", "time", "u", "weight")
_ONLY_RUN = "0"


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Log:
    """Decisions that agents made, each with what the agent had heard. `read_log` makes one.

    Attributes:
        states: The states' names, in order.
        clock: The schedule that the agents kept, if known.
        manifest: The run folder's manifest, or None for a table.
    """

    states: tuple[str, ...]
    clock: Clock | None
    manifest: dict[str, Any] | None
    _rows: pd.DataFrame
    _first: np.ndarray
    _network: LogEdges | None

    @property
    def transitions(self) -> pd.DataFrame:
        """The decisions with a known state before and after, indexed by their row in the input."""
        return self._rows[self._moved]

    @property
    def first_answers(self) -> pd.DataFrame:
        """The answers that agents gave before they heard anyone."""
        return self._rows[self._first & self._rows["to"].notna()]

    @property
    def runs(self) -> list[str]:
        """The runs' labels, in the order they appear."""
        return self._run.unique().tolist()

    @property
    def traits(self) -> list[str]:
        """The columns that describe agents or their situation, which terms can name."""
        if self.manifest is not None:
            return list(self.manifest["traits"])
        own = {*_LABELS, *_NUMBERS, *(f"{kind}_{s}" for kind in "np" for s in self.states)}
        return [column for column in self._rows.columns if column not in own]

    @property
    def times(self) -> pd.Series:
        """When each of `transitions` happened, as `shares` counts time."""
        return self._timed()["time"][self._moved]

    def to_frame(self) -> pd.DataFrame:
        """First answers and transitions as one transitions table, which `read_log` reads back."""
        return self._rows[self._moved | (self._first & self._rows["to"].notna())]

    def select(self, *, runs: Iterable[object]) -> "Log":
        """The log of some runs only."""
        keep = self._in_runs([runs] if isinstance(runs, str | int) else runs)
        return dataclasses.replace(self, _rows=self._rows[keep], _first=self._first[keep])

    def head(self, transitions: int) -> "Log":
        """The start of every run: its first answers and so many transitions, in order of time.

        Decisions made at the same time, as in a round, count in the order of their rows.
        """
        if (
            isinstance(transitions, bool)
            or not isinstance(transitions, Integral)
            or transitions < 0
        ):
            raise InputError(f"transitions is {transitions!r}. Give a whole number, 0 or more.")
        timed = {"agent", "from", *(["step"] if self.clock == "rounds" else [])} <= set(self._rows)
        rows = self._timed() if timed else self._rows
        order = history.in_order(rows)
        moved = pd.Series(self._moved[order])
        earlier = moved.groupby(self._run.to_numpy()[order]).cumsum() - moved
        keep = self._first.copy()
        keep[order] |= (earlier < transitions).to_numpy()
        # The times stay those of the whole run, which may have agents that its start lacks.
        kept = self._rows.assign(time=rows["time"]) if timed else self._rows
        return dataclasses.replace(self, _rows=kept[keep], _first=self._first[keep])

    def graph(self, run: object) -> nx.DiGraph:
        """One run's network. Traits that stay fixed for each agent are the nodes' attributes."""
        if self._network is None or "agent" not in self._rows:
            raise InputError(
                f'{origin(self._rows)} has no network. It needs a column "agent", and edges=.'
            )
        rows = self._rows[self._in_runs([run])]
        agents = rows.groupby("agent", sort=False)
        graph = self._network.graph(label(run), rows["agent"].unique().tolist())
        for trait in self.traits:
            if agents[trait].nunique().max() == 1:
                nx.set_node_attributes(graph, agents[trait].first().dropna().to_dict(), trait)
        return graph

    def shares(self) -> pd.DataFrame:
        """The observed shares, indexed by `run` and `time`, with a column for each state."""
        return history.shares(self._history(), self.states, in_rounds=self.clock == "rounds")

    def states_at(self, run: object, time: float) -> dict[str, str]:
        """Each agent's state at `time`, leaving out agents whose answer is missing."""
        events = self.select(runs=[run])._history()
        return history.states_at(events, time, in_rounds=self.clock == "rounds")

    def __repr__(self) -> str:
        sizes = {
            "transition": self._moved.sum(),
            "first answer": (self._first & self._rows["to"].notna()).sum(),
            "run": len(self.runs),
        }
        counts = ", ".join(f"{n:,} {name}{'s' * int(n != 1)}" for name, n in sizes.items())
        traits = f", traits={self.traits}" if self.traits else ""
        return f"Log({counts}, states={list(self.states)}, clock={self.clock!r}{traits})"

    @property
    def _moved(self) -> np.ndarray:
        ends = [column for column in ("from", "to") if column in self._rows]
        return self._rows[ends].notna().all(axis=1).to_numpy()

    @property
    def _run(self) -> pd.Series:
        return self._rows.get("run", pd.Series(_ONLY_RUN, index=self._rows.index))

    def _in_runs(self, runs: Iterable[object]) -> np.ndarray:
        wanted, known = [label(run) for run in runs], set(self.runs)
        if not wanted:
            raise InputError(f"runs is empty. Choose from {listing(self.runs)}.")
        for run in wanted:
            if run not in known:
                raise InputError(f'the log has no run "{run}". {suggestion(run, self.runs)}')
        return self._run.isin(wanted).to_numpy()

    def _history(self) -> pd.DataFrame:
        return history.events(self._timed())

    def _timed(self) -> pd.DataFrame:
        """The rows, each with a `run` and a `time`."""
        in_rounds = self.clock == "rounds"
        for column in ("agent", "from", *(["step"] if in_rounds else [])):
            require_column(self._rows, column, "Following agents over time needs it.")
        rows = self._rows.assign(run=self._run)
        if "time" in rows:
            return rows.assign(time=numbers(rows, "time"))
        return rows.assign(time=history.decision_times(rows, in_rounds=in_rounds))


def read_log(
    source: Table,
    *,
    edges: Network | None = None,
    states: Sequence[str] | None = None,
    clock: str | None = None,
) -> Log:
    """Read what agents decided, and what they had heard.

    Args:
        source: A run folder, or a transitions or answers table as a path or a DataFrame.
        edges: Who speaks to whom, which an answers table needs: a path, a DataFrame with
            `source` and `target`, a networkx graph, or "complete".
        states: The states and their order, where the log should not decide.
        clock: The schedule that the agents kept, where the log does not say.
    """
    named = None if states is None else as_states(states)
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        if edges is not None:
            raise InputError(f"{source} is a run folder and has its own edges. Leave edges out.")
        return _from_folder(Path(source).expanduser(), named, clock)
    table = read_table(source, name="the log", labels=_LABELS, known=_NUMBERS)
    if table.empty:
        raise InputError(f"{origin(table)} has no rows. Give a log with some decisions in it.")
    has = set(table.columns)
    # Beside edges and all of an answers table's columns, a lone "to" is an addressee.
    is_choice = "to" in has and (edges is None or not has >= {"round", "agent", "answer"})
    if "from" not in has and not is_choice and has & {"answer", "round"}:
        return _from_answers(table, edges, named, clock)
    require_column(table, "to", 'A log has "from" and "to", or "round", "agent" and "answer".')
    network = None if edges is None else read_log_edges(edges, table)
    return _from_transitions(_with_attributes(table, network), network, named, clock)


def _from_folder(path: Path, states: tuple[str, ...] | None, clock: str | None) -> Log:
    run = read_run(path)
    if run.transitions.empty:
        raise InputError(f"{path} holds no decisions yet. Run `meanfield collect` to add them.")
    if not run.complete:
        done = f"{len(run.transitions):,} of {run.manifest['decisions']:,}"
        notice(f"{path} is unfinished: it holds {done} decisions.")
    table = run.transitions
    table.attrs = {"origin": str(path)}
    log = _from_transitions(table, LogEdges(run.edges), states or run.manifest["states"], clock)
    first = log._first & (table["time"] == 0).to_numpy()
    return dataclasses.replace(log, manifest=run.manifest, _first=first)


def _from_transitions(
    table: pd.DataFrame, network: LogEdges | None, given: Sequence[str] | None, clock: str | None
) -> Log:
    states = transition_states(table, given)
    first = table["from"].isna().to_numpy() if "from" in table else np.zeros(len(table), dtype=bool)
    check_counts(table, states)
    check_options(table, states, first)
    if "step" in table:
        numbers(table, "step", blank=first)
    if (blank := table["to"].isna()).any() and "status" not in table:
        notice(f'{where(table, blank)[0]}: "to" is blank. Such rows ({blank.sum():,}) are skipped.')
    return Log(states, _clock(table, clock, None), None, table, first, network)


def _from_answers(
    table: pd.DataFrame, edges: Network | None, given: Sequence[str] | None, clock: str | None
) -> Log:
    check_answers(table)
    if edges is None:
        raise InputError(
            f"{origin(table)} is an answers table, so it needs edges (--edges, or edges=): a file "
            'of who speaks to whom, or "complete" if everyone hears everyone.'
        )
    network = read_log_edges(edges, table)
    state, states = answer_states(table, given)
    rows = answer_decisions(_with_attributes(table, network), state, states, network)
    first = (rows["time"] == 0).to_numpy()
    check_options(rows, states, first)
    own = _clock(rows, clock, "rounds")
    return Log(states, own, None, rows.assign(clock=own), first, network)


def _with_attributes(table: pd.DataFrame, network: LogEdges | None) -> pd.DataFrame:
    """The table, with the graph's node attributes as further traits."""
    if network is None or "agent" not in table:
        return table
    traits: dict[str, dict[str, Any]] = {}
    for agent, attributes in network.nodes.items():
        for name, value in attributes.items():
            if np.isscalar(value) and name not in (*table.columns, *_LABELS, *_NUMBERS):
                traits.setdefault(str(name), {})[agent] = value
    return table.assign(**{name: table["agent"].map(values) for name, values in traits.items()})


def _clock(table: pd.DataFrame, asked: str | None, usual: Clock | None) -> Clock | None:
    logged = table["clock"].dropna().unique().tolist() if "clock" in table else []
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
    if own != [clock]:
        notice(f'{origin(table)} was logged on the clock {listing(own)} but is read as "{clock}".')
    return clock
