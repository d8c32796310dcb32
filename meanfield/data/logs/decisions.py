"""What a log holds: decisions, each with what the agent had heard."""

import dataclasses
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_string_dtype

from meanfield.data.clocks import Clock, ClockName
from meanfield.data.errors import InputError, listing, suggestion
from meanfield.data.logs import history
from meanfield.data.logs.networks import LogEdges
from meanfield.data.logs.roles import PEER, SCRIPTED, STUBBORN
from meanfield.data.tables import numbers, origin, require_column
from meanfield.data.tables.cells import label
from meanfield.data.tables.codes import coded, decoded, factorize, release_memory

LABELS = ("run", "question", "agent", "from", "to", "answer", "truth", "clock")
TOKENS = ("prompt_tokens", "answer_tokens")
NUMBERS = ("round", "step", "time", "u", "weight", *TOKENS)
_ONLY_RUN = "0"


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Log:
    """Decisions that agents made, each with what the agent had heard. `read_log` makes one.

    Stubborn agents are in `graph`, `shares` and `states_at`. Their turns are no decisions.

    Attributes:
        states: The states' names, in order.
        clock: The schedule that the agents kept, if known.
        manifest: The run folder's manifest, or None for a table.
    """

    states: tuple[str, ...]
    clock: ClockName | None
    manifest: dict[str, Any] | None
    _rows: pd.DataFrame
    _first: np.ndarray
    _network: LogEdges | None
    # Only for probes, whose rows name just a few of their study's agents.
    _agents: pd.DataFrame | None = None
    _has_scripted: bool = False

    @property
    def is_probed(self) -> bool:
        """Whether the decisions are chosen probes, and not the trajectory of any run."""
        return self._agents is not None

    @property
    def stubborn(self) -> dict[str, dict[str, str]]:
        """For each run that has stubborn agents, the state that each of them holds."""
        if not self._has_scripted or "agent" not in self._rows:
            return {}
        rows = self._rows.assign(run=self._run)[self._scripted][["run", "agent", "to"]]
        held = self.expand(rows).dropna().drop_duplicates().groupby("run", sort=False)
        return {run: dict(zip(own["agent"], own["to"], strict=True)) for run, own in held}

    @property
    def transitions(self) -> pd.DataFrame:
        """The decisions with a known state before and after, indexed by their row in the input."""
        return self.expand(self._rows[self._moved])

    @property
    def first_answers(self) -> pd.DataFrame:
        """The answers that agents gave before they heard anyone."""
        return self.expand(self._rows[self._answered_first])

    @property
    def runs(self) -> list[str]:
        """The runs' labels, in the order they appear."""
        return factorize(self._rows["run"])[1].tolist() if "run" in self._rows else [_ONLY_RUN]

    @property
    def missing(self) -> int:
        """How many answers are blank, or were replies with no clear answer."""
        return int(self._rows["to"].isna().sum())

    @property
    def why_missing(self) -> dict[str, int]:
        """`missing`, split by the rows' `status`, the commonest first. With none it is "blank"."""
        lost = self._rows[self._rows["to"].isna().to_numpy()].reindex(columns=["status"])
        return lost["status"].astype(object).fillna("blank").map(str).value_counts().to_dict()

    @property
    def traits(self) -> list[str]:
        """The columns that describe agents or their situation, which terms can name."""
        if self.manifest is not None:
            offers = [column for column in self._rows if column.startswith("available[")]
            return [*self.manifest["traits"], *offers]
        own = {*LABELS, *NUMBERS, *(f"{kind}_{s}" for kind in "np" for s in self.states)}
        return [column for column in self._rows.columns if column not in own]

    @property
    def times(self) -> pd.Series:
        """When each of `transitions` happened, as `shares` counts time."""
        return self._timed()["time"][self._moved]

    def to_frame(self) -> pd.DataFrame:
        """First answers and transitions as one transitions table, which `read_log` reads back."""
        return self.expand(self._rows[self._moved | self._answered_first])

    def select(self, *, runs: Iterable[object]) -> "Log":
        """The log of some runs only."""
        keep = self._in_runs([runs] if isinstance(runs, str | int) else runs)
        return dataclasses.replace(self, _rows=self._rows[keep], _first=self._first[keep])

    def holding(self, traits: Mapping[str, object]) -> "Log":
        """The log in which agents with any of these traits are stubborn, and not learnt from."""
        if not traits:
            return self
        is_held = np.any([self._rows[name] == value for name, value in traits.items()], 0)
        roles = self._rows.reindex(columns=["role"], fill_value=PEER)["role"].astype(object)
        rows = self._rows.assign(role=roles.mask(is_held, STUBBORN))
        return dataclasses.replace(self, _rows=rows, _has_scripted=True)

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
        timed = {"agent", "from", *(["step"] if Clock.of(self.clock).in_rounds else [])} <= set(
            self._rows
        )
        rows = self._timed() if timed else self._rows
        order = history.in_order(rows)
        moved = pd.Series(self._moved[order])
        earlier = moved.groupby(factorize(self._run)[0][order]).cumsum() - moved
        keep = self._first.copy()
        keep[order] |= (earlier < transitions).to_numpy()
        # The times stay those of the whole run, which may have agents that its start lacks.
        kept = self._rows.assign(time=rows["time"]) if timed else self._rows
        return dataclasses.replace(self, _rows=kept[keep], _first=self._first[keep])

    def graph(self, run: object) -> nx.DiGraph:
        """One run's network. Traits that stay fixed for each agent are the nodes' attributes.

        If some agents are stubborn, the attribute `stubborn` holds their state, and "" for others.
        """
        if self._network is None or "agent" not in self._rows:
            raise InputError(
                f'{origin(self._rows)} has no network. It needs a column "agent", and edges=.'
            )
        rows = self.expand(self._rows[self._in_runs([run])])
        if self._agents is not None:
            rows = self._agents[self._agents["run"] == label(run)]
        agents = rows.groupby("agent", sort=False)
        graph = self._network.graph(label(run), rows["agent"].unique().tolist())
        for trait in (trait for trait in self.traits if trait in rows):
            holds_lists = rows[trait].dtype == object and rows[trait].map(is_list_like).any()
            is_plain = not holds_lists and rows[trait].dtype.kind != "c"
            if is_plain and agents[trait].nunique().max() == 1:
                nx.set_node_attributes(graph, agents[trait].first().dropna().to_dict(), trait)
        if self._has_scripted and (held := self.select(runs=[run]).stubborn.get(label(run))):
            nx.set_node_attributes(graph, {node: held.get(node, "") for node in graph}, STUBBORN)
        return graph

    def shares(self) -> pd.DataFrame:
        """The observed shares, indexed by `run` and `time`, with a column for each state."""
        return history.shares(
            self._history(), self.states, in_rounds=Clock.of(self.clock).in_rounds
        )

    def states_at(self, run: object, time: float) -> dict[str, str]:
        """Each agent's state at `time`, leaving out agents whose answer is missing."""
        events = self.select(runs=[run])._history()
        return history.states_at(events, time, in_rounds=Clock.of(self.clock).in_rounds)

    def compact(self, columns: Iterable[str] | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`transitions` and `first_answers` as they are stored, for code that must be fast.

        Labels may be categorical and counts narrow, and the memory is shared: only read them.
        Naming `columns`, which need not all exist, spares a copy of the rest and codes their text.
        """
        rows = self._rows.copy(deep=False)
        if columns is not None:
            for column in set(rows) - set(columns):
                del rows[column]
            for column in rows:
                if is_string_dtype(rows[column].dtype) and not column.endswith("]"):
                    rows[column] = self._coded(column)
            release_memory()
        moves = rows if self._moved.all() else rows.take(np.flatnonzero(self._moved))
        firsts = (
            rows.take(np.flatnonzero(self._answered_first)) if self._first.any() else rows.iloc[:0]
        )
        return moves, firsts

    def expand(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows from `compact`, with labels as text and counts as wide as they usually are."""
        counts = [c for state in self.states if (c := f"n_{state}") in rows]
        return rows.assign(
            **{column: decoded(rows[column]) for column in LABELS if column in rows},
            **{c: rows[c].astype(np.int64) for c in counts if rows[c].dtype.kind == "i"},
        )

    def __repr__(self) -> str:
        sizes = {
            "transition": self._moved.sum(),
            "first answer": self._answered_first.sum(),
            "run": len(self.runs),
        }
        counts = ", ".join(f"{n:,} {name}{'s' * int(n != 1)}" for name, n in sizes.items())
        traits = f", traits={self.traits}" if self.traits else ""
        missing = f", missing={self.missing}" if self.missing else ""
        about = f"states={list(self.states)}, clock={self.clock!r}{traits}{missing}"
        return f"Log({counts}, {about})"

    def _coded(self, name: str) -> pd.Series:
        """A column of text as a categorical one. A fit asks twice, and hashing is its main cost."""
        if name not in self._codes:
            self._codes[name] = column = self._rows[name]
            with suppress(TypeError):  # lists cannot be coded
                self._codes[name] = coded(*factorize(column), like=column)
        return self._codes[name]

    @cached_property
    def _codes(self) -> dict[str, pd.Series]:
        return {}

    @cached_property
    def _moved(self) -> np.ndarray:
        known = [self._rows[e].notna().to_numpy() for e in ("from", "to") if e in self._rows]
        return np.all(known, 0) & ~self._scripted

    @property
    def _answered_first(self) -> np.ndarray:
        return self._first & self._rows["to"].notna().to_numpy() & ~self._scripted

    @cached_property
    def _scripted(self) -> np.ndarray:
        if not self._has_scripted:
            return np.broadcast_to(False, len(self._rows))
        return self._rows["role"].isin(SCRIPTED).to_numpy()

    @property
    def _run(self) -> pd.Series:
        if "run" in self._rows:
            return self._rows["run"]
        return pd.Series(_ONLY_RUN, index=self._rows.index)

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
        if self.is_probed:
            raise InputError(
                f"{origin(self._rows)} holds probes, so no agent can be followed over time. "
                "`meanfield collect` runs the network."
            )
        in_rounds = Clock.of(self.clock).in_rounds
        for column in ("agent", "from", *(["step"] if in_rounds else [])):
            require_column(self._rows, column, "Following agents over time needs it.")
        needed = [c for c in ("agent", "from", "to", "step", "time") if c in self._rows]
        rows = self.expand(self._rows[needed].assign(run=self._run))
        if "time" in rows:
            return rows.assign(time=numbers(rows, "time"))
        return rows.assign(time=history.decision_times(rows, in_rounds=in_rounds))
