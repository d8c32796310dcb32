"""Any log's runs as talks: who gave exactly which answer, in which round, and at what cost."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from pandas.api.types import is_list_like

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError, at_most
from meanfield.data.logs.decisions import TOKENS, Log
from meanfield.data.logs.grades import answer_keys, exact_answers
from meanfield.data.logs.history import in_order
from meanfield.data.logs.networks import LogEdges
from meanfield.data.logs.profiles import MOST_VALUES
from meanfield.data.logs.roles import MODERATOR, PEER, STUBBORN
from meanfield.data.logs.states import GRADES, LEADING_WRONG
from meanfield.data.tables import origin
from meanfield.data.tables.cells import label
from meanfield.data.tables.codes import groups

RIGHT, BLANK = 0, -1
"""The numbers of a right answer and of none. Any other number is only a name."""

_TOKENS = (*TOKENS, "thought_tokens", "message_tokens", "reread_tokens")
_MOST_TURNS = 50_000_000


@dataclass(frozen=True, eq=False)
class Talks:
    """Runs and agents are numbered from 0, across the whole log.

    Attributes:
        calls: A row for each answer, run by run in the order spoken: its `run`, `agent`, `round`,
            `answer` and `tokens`, and whether it `is_alone`, having surely heard nobody.
        agents: Each one's `run` and `name`.
        runs: Each one's `name`, `question`, `model`, first `u`, and numbers of `agents` and
            `rounds`. Runs of one `pool` would give first answers alike.
        traits: The columns that tell kinds of run apart, such as a prompt.
    """

    log: Log
    calls: pd.DataFrame
    agents: pd.DataFrame
    runs: pd.DataFrame
    traits: list[str]
    has_truth: bool
    _rows: pd.DataFrame

    @classmethod
    def of(cls, log: Log) -> Self:
        rows = _in_order(log)
        run, names = pd.factorize(rows["run"])
        agent, firsts = groups([run, rows["agent"]])
        rounds = np.ceil(rows["time"].to_numpy(float) - 1e-9).astype(int)
        what = f"Rounds times agents in {origin(log._rows)}"
        at_most((rounds.max() + 1) * len(firsts), _MOST_TURNS, what, "Assess fewer runs at once.")
        states = set(log.states)
        has_truth = "truth" in rows or ("T" in states and states <= {*GRADES, LEADING_WRONG})
        is_opening = np.diff(run, prepend=-1) > 0
        spent = rows.filter(_TOKENS).apply(pd.to_numeric, errors="coerce").astype(float)
        calls = {
            "run": run,
            "agent": agent,
            "round": rounds,
            "answer": _answers(log, rows, has_truth),
            "tokens": spent.sum(axis=1, min_count=1).to_numpy(float),
            "is_alone": (rounds == 0) & (is_opening | (not _is_chat(log))),
        }
        agents = pd.DataFrame({"run": run[firsts], "name": rows["agent"].to_numpy()[firsts]})
        opening = rows[is_opening].reset_index(drop=True)
        runs = pd.DataFrame(
            {
                "name": names,
                "question": groups([opening.get("question", names).astype(str)])[0],
                "u": opening.get("u", np.nan),
                "model": _casts(rows, run),
                "agents": np.bincount(agents["run"]),
                "rounds": pd.Series(rounds).groupby(run).max(),
            }
        )
        traits = _run_traits(log, rows, run, runs)
        kinds = [opening[name].astype(str) for name in (*traits, "u") if name in opening]
        runs["pool"] = groups([runs["question"], runs["model"], *kinds])[0]
        return cls(log, pd.DataFrame(calls), agents, runs, traits, has_truth, rows)

    @property
    def is_chat(self) -> bool:
        """Whether even first answers may follow earlier speakers."""
        return _is_chat(self.log)

    def standing(self) -> Int[np.ndarray, "round agent"]:
        """Each agent's latest answer after each round."""
        said = np.full((self.runs["rounds"].max() + 1, len(self.agents)), np.nan)
        last = self.calls.drop_duplicates(["round", "agent"], keep="last")
        said[last["round"], last["agent"]] = last["answer"]
        return pd.DataFrame(said).ffill().fillna(BLANK).to_numpy(int)

    def heard(self, gave: Bool[np.ndarray, "call answer"]) -> Int[np.ndarray, "call answer"]:
        """For each call, how many of the agent's speakers had last given each answer."""
        calls, clock, network = self.calls, Clock.of(self.log.clock), self.network
        if not clock.at_once:
            counts = network.heard_latest(self._rows, calls["run"].to_numpy(), gave)
            return counts * ~calls[["is_alone"]].to_numpy()
        beside = network.heard(self._rows, groups([calls["run"], calls["round"]])[0], gave)
        return pd.DataFrame(beside).groupby(calls["agent"]).shift(fill_value=0).to_numpy()

    def holding(self, is_held: Bool[np.ndarray, " agent"]) -> Log:
        """The log in which these agents are stubborn, and so are heard but not learnt from."""
        held = self.agents[is_held]
        keys = pd.MultiIndex.from_arrays([self.runs["name"][held["run"]], held["name"]])
        is_of = pd.MultiIndex.from_frame(self.log._timed()[["run", "agent"]]).isin(keys)
        rows = self.log._rows.assign(role=np.where(is_of, STUBBORN, PEER))
        return replace(self.log, _rows=rows, _has_scripted=True)

    @property
    def network(self) -> LogEdges:
        if self.log._network is None:
            raise InputError("The log does not say who hears whom. Give --edges, or edges=.")
        return self.log._network


def _is_chat(log: Log) -> bool:
    # A study's agents give their first answers alone, on any clock.
    return Clock.of(log.clock).in_order and log.manifest is None


def _in_order(log: Log) -> pd.DataFrame:
    rows = log.expand(log._rows).assign(**log._timed()[["run", "time"]])
    if log.manifest is not None:
        rows = rows[rows["role"] != MODERATOR]
    rows = rows.iloc[in_order(rows)]
    return rows.iloc[np.argsort(pd.factorize(rows["run"])[0], kind="stable")].reset_index(drop=True)


def _answers(log: Log, rows: pd.DataFrame, has_truth: bool) -> np.ndarray:
    """The states, with wrong answers told apart where the log has them."""
    state = keys = rows["to"].astype(object)
    if log.manifest is None and {"answer", "truth"} <= set(rows):
        keys = state.mask(state == "H", answer_keys(rows).astype(object) + "?")
    elif log.manifest is not None and (exact := exact_answers(rows)) is not None:
        keys = state.mask((state == "H") & exact.notna(), exact.map(str) + "?")
    codes = pd.factorize(keys.fillna(state))[0]
    return np.select([codes < 0, (state == "T") & has_truth], [BLANK, RIGHT], codes + 1)


def _casts(rows: pd.DataFrame, run: np.ndarray) -> pd.Series | str:
    """Each run's model, or its models joined by "+"."""
    if "model" not in rows:
        return ""
    named = pd.DataFrame({"run": run, "model": rows["model"].astype(object)}).dropna()
    named = named.assign(model=named["model"].map(label)).drop_duplicates().sort_values("model")
    casts = named.groupby("run")["model"].agg(" + ".join)
    return casts.reindex(range(run[-1] + 1), fill_value="unnamed")


def _run_traits(log: Log, rows: pd.DataFrame, run: np.ndarray, runs: pd.DataFrame) -> list[str]:
    """Those with a few values, which do not merely restate the size or wiring of a run."""
    edges = None if log._network is None else log._network.edges
    links = edges["run"].value_counts() if edges is not None and "run" in edges else {}
    design = groups([runs["agents"], runs["name"].map(links).fillna(0).astype(int)])[0]
    found = []
    for name in dict.fromkeys([*log.traits, *(log.manifest or {}).get("columns", ())]):
        if name not in rows or name in ("model", "seed", "options", *_TOKENS):
            continue
        if rows[name].dtype == object and rows[name].map(is_list_like).any():
            continue
        values = pd.Series(pd.factorize(rows[name])[0]).groupby(run)
        own = values.first()
        is_fixed = values.nunique().max() == 1 and 1 < own.nunique() <= MOST_VALUES
        # Where every run has a wiring of its own, any trait would seem to follow from it.
        is_design = own.groupby(design).nunique().max() == 1 and 2 * design.max() < len(runs)
        if is_fixed and not is_design and 2 * own.nunique() <= len(runs):
            found.append(name)
    return found
