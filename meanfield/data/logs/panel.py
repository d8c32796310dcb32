"""A log's answers as arrays: the option that each agent chose in each round."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from pandas.api.types import is_list_like, is_numeric_dtype
from scipy import sparse

from meanfield.data.clocks import Clock
from meanfield.data.logs.decisions import Log
from meanfield.data.logs.grades import answer_keys, exact_answers
from meanfield.data.logs.roles import PEER, STUBBORN
from meanfield.data.protocols import protocol_of
from meanfield.data.tables.cells import label
from meanfield.data.tables.codes import groups

MISSING = "missing"
"""The outcome of a turn that gave no answer."""

# The wrong answers that are told apart in one question, over which any rarer ones are spread; and
# the most that a question can have, if agents hardly ever hit on the same one.
_TOLD_APART, _MOST_WRONG = 9, 21
_MOST_STATES, _MOST_TURNS, _LONGEST_CHAT = 23, 50_000_000, 500
# The standard error in a folder's accuracy that comes of taking answers for their probabilities.
_MOST_NOISE = 0.01
_COUNT, _KEY = "options", "=key"


class Networks(NamedTuple):
    """Many runs side by side, as one network.

    Attributes:
        edges: [listener, speaker], in the runs whose edges are listed.
        members: [run, agent], for the runs in which everyone hears everyone else.
    """

    edges: sparse.csr_array
    members: sparse.csr_array

    @classmethod
    def of(
        cls, run: np.ndarray, is_complete: np.ndarray, listeners: np.ndarray, speakers: np.ndarray
    ) -> Self:
        """From each agent's run, whether that run is complete, and the other runs' edges."""
        size, among = len(run), np.flatnonzero(is_complete)
        edges = np.ones(len(speakers), np.float32), (listeners, speakers)
        members = np.ones(len(among), np.float32), (run[among], among)
        return cls(
            sparse.csr_array(edges, (size, size)), sparse.csr_array(members, (run.max() + 1, size))
        )

    def heard(self, said: Bool[np.ndarray, "option agent"]) -> Float[np.ndarray, "option agent"]:
        """How many of each agent's speakers said each thing."""
        each = np.ascontiguousarray(said.T, np.float32)
        counts = self.edges @ each
        if self.members.nnz:
            counts += self.members.T @ (self.members @ each) - self.members.sum(0)[:, None] * each
        return counts.T

    def among(self, agents: Int[np.ndarray, " agent"]) -> "Networks":
        return Networks(self.edges[agents][:, agents], self.members[:, agents])

    def stages(self, clock: Clock) -> list[np.ndarray | slice]:
        """Those who can answer together. In turns, each waits for all before it whom it meets."""
        if clock.at_once:
            return [np.s_[:]]
        stage, (runs, agents) = np.zeros(self.edges.shape[0], int), self.members.nonzero()
        stage[agents] = pd.Series(agents).groupby(runs).rank().to_numpy(int) - 1
        earlier, later = np.sort(self.edges.nonzero(), axis=0)
        while (is_early := stage[later] <= stage[earlier]).any():
            np.maximum.at(stage, later[is_early], stage[earlier[is_early]] + 1)
        return [*pd.Series(stage).groupby(stage).indices.values()]


@dataclass(frozen=True, eq=False)
class AnswerPanel:
    """Agents followed over rounds, with the wrong answers to each question told apart.

    Attributes:
        options: The state of each option. The last is `MISSING` if some answers are.
        said: Each agent's option, or −1 where it had no turn.
        spoken: The round of each answer, or in turns how many its run had had before it.
        agents: `run` and `question`, counted from 0, and the traits that are fixed for each agent.
        offered: Which options each question has.
        changing: The traits that are not fixed for each agent.
        has_scripted: Whether the role `stubborn` marks agents whose answers were set for them.
    """

    options: tuple[str, ...]
    clock: Clock
    said: Int[np.ndarray, "round agent"]
    spoken: Int[np.ndarray, "round agent"]
    u: Float[np.ndarray, "round agent"] | None
    agents: pd.DataFrame
    questions: list[str]
    offered: Bool[np.ndarray, "question option"]
    networks: Networks
    changing: list[str]
    has_scripted: bool

    def steps(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rounds and agents of the answers that did not hear each other, in their order."""
        size = self.said.shape[1]
        for step in range(self.spoken.max() + 1):
            is_whole = self.clock.at_once
            yield (
                (np.full(size, step), np.arange(size))
                if is_whole
                else (self.spoken == step).nonzero()
            )


def panel_of(log: Log) -> AnswerPanel | None:
    """None unless the log has answers beside its states, given in rounds on a known network."""
    states, clock = log.states, Clock.of(log.clock)
    if not (_has_answers(log) and clock.in_rounds) or log._network is None:
        return None
    if MISSING in states or len(states) > _MOST_STATES:
        return None
    rows = _answers(log)
    asked = rows["question" if "question" in rows else "run"]
    agent, firsts = groups([rows["run"], rows["agent"]])
    time, (question, questions) = rows["time"].to_numpy(int), pd.factorize(asked)
    shape = time.max() + 1, len(firsts)
    if shape[0] * shape[1] > _MOST_TURNS or (question != question[firsts][agent]).any():
        return None
    spoken = np.full(shape, -1, np.int32)
    spoken[time, agent] = time if clock.at_once else rows.groupby("run").cumcount()
    if clock.in_order and spoken.max() >= _LONGEST_CHAT:
        return None

    options, option, offered = _options(rows, states, question)
    said, u = np.full(shape, -1, np.int8), np.full(shape, np.nan) if "u" in rows else None
    said[time, agent] = option
    if u is not None:
        u[time, agent] = rows["u"]
    names = [*log.traits, *["role"] * bool(log.manifest and log._has_scripted)]
    names = [name for name in names if name != _COUNT and not _is_target(rows, name)]
    names = [name for name in names if _is_plain(rows[name])]
    fixed = [name for name in names if rows[name].groupby(agent).nunique().max() <= 1]
    agents = rows[["run", "agent", *fixed]].groupby(agent).first()
    run = pd.factorize(agents["run"])[0]
    networks = _networks(log._network.edges, agents, run)
    traits = {name: _as_trait(agents[name]) for name in fixed}
    agents = pd.DataFrame({"run": run, "question": question[firsts], **traits})
    about = [name for name in names if name not in fixed], log._has_scripted
    answers = options, clock, said, spoken, u
    return AnswerPanel(*answers, agents, questions.tolist(), offered, networks, *about)


def _has_answers(log: Log) -> bool:
    """Whether it is a plain table of answers, or a run folder with rival wrong answers."""
    rows = log._rows
    if any(name == "weight" or name.endswith("]") for name in rows):
        return False
    if log.manifest is None:
        is_drawn = f"p_{log.states[0]}" not in rows
        return is_drawn and {"answer", "round", "agent", "time"} <= set(rows)
    return "H" in log.states and exact_answers(rows) is not None and not _needs_states(log)


def _needs_states(log: Log) -> bool:
    """Whether a run folder shows something that only the logit over states can learn from."""
    rows, study = log._rows, (log.manifest or {})["study"]
    overflows = [one.get("overflow") for one in (study, *(study.get("arms") or ()))]
    is_sampled = "sample" in (*overflows, *(study.get("grid") or {}).get("overflow", ()))
    has_passages = "context" in rows and rows["context"].nunique() > 1
    right = rows.get(f"p_{log.states[0]}", pd.Series(dtype=float))
    noise = np.sqrt((right * (1 - right)).sum()) / len(rows)
    return bool(is_sampled or has_passages or noise > _MOST_NOISE)


def _answers(log: Log) -> pd.DataFrame:
    """The rows as a table of answers. With a truth, all spellings of one share their `_KEY`."""
    rows = log.expand(log._rows.assign(run=log._run)).reset_index(drop=True)
    if log.manifest is None:
        return rows.assign(**{_KEY: answer_keys(rows)}) if "truth" in rows else rows
    study, key = log.manifest["study"], cast(pd.Series, exact_answers(rows))
    truth = key.where(rows["to"] == "T").groupby(rows["question"]).transform("first")
    asked = study.get("questions") or ()
    counts = {one["name"]: len(one["options"]) for one in asked if one.get("options")}
    if protocol_of(study) == "debate":
        counts = {one["name"]: min(1 + len(one["wrong"]), study["options"]) for one in asked}
        # Each seed draws wrong options of its own, which are numbered as they come up.
        drawn = [rows["question"], rows["seed"]]
        is_new = ~rows.duplicated(["question", "seed", "choice"]) & (rows["to"] == "H")
        key = is_new.groupby(drawn).cumsum().groupby([*drawn, key]).transform("first")
    # A moderator debates as the others do.
    role = rows["role"].where(rows["role"] == STUBBORN, PEER)
    columns = {_KEY: key, _COUNT: rows["question"].map(counts)}
    return rows.assign(**columns, truth=truth.astype("string"), role=role)


def _options(
    rows: pd.DataFrame, states: tuple[str, ...], question: np.ndarray
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """The options, each row's, and those of each question."""
    state, is_graded = pd.Index(states).get_indexer(rows["to"]), "truth" in rows and "H" in states
    rank, wrong = _ranked(rows, question) if is_graded else (np.zeros(len(rows), int), 1)
    stated = pd.to_numeric(rows.get(_COUNT, pd.Series(np.nan, rows.index)), errors="coerce")
    count = stated.groupby(question).max().to_numpy()
    if is_graded:
        count = np.where(count >= 2, np.minimum(count - 1, _TOLD_APART), wrong)
    sizes = [
        int(max(count.max(), rank.max() + 1)) if is_graded and name == "H" else 1 for name in states
    ]
    options = (*np.repeat(states, sizes).tolist(), *[MISSING] * bool((state < 0).any()))
    starts = np.cumsum([0, *sizes])
    option = starts[state] + rank
    place, is_counted = np.arange(len(options)), np.array(options) != MISSING
    if is_graded:
        place, is_counted = place - starts[states.index("H")], np.array(options) == "H"
    offered = ~(is_counted & (place >= count[:, None]))
    offered[question, option] = True
    return options, option, offered


def _ranked(rows: pd.DataFrame, question: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each wrong answer's place among its question's, and how many each question could have had."""
    keys = rows[_KEY].where(rows["to"] == "H")
    answers = pd.DataFrame({"question": question, "key": keys})
    votes = (
        answers.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
    )
    ranks = votes.groupby(level="question").cumcount() % _TOLD_APART
    rank = ranks.reindex(pd.MultiIndex.from_frame(answers), fill_value=0).to_numpy()

    is_lettered = rows["truth"].str.fullmatch("[A-Za-z]", na=False).groupby(question).any()
    wrong = np.ones(len(is_lettered), int)
    for kind in (is_lettered.to_numpy(), ~is_lettered.to_numpy()):
        own = kind[question]
        most, different = rank[own].max(initial=0) + 1, keys[own].nunique()
        if different <= min(_TOLD_APART + 1, kind.sum() / 2):
            # Questions that share their answers may each have any, but the one that is their truth.
            wrong[kind] = max(most, different - (rows["truth"][own].nunique() > 1))
        else:
            first = own & (rows["time"] == 0).to_numpy()
            wrong[kind] = max(most, _as_many_as_agree(rows["run"][first], keys[first]))
    return rank, wrong


def _as_many_as_agree(run: pd.Series, keys: pd.Series) -> int:
    """Two who pick among n equally likely answers agree one time in n."""
    votes = keys.groupby(run).value_counts()
    alike, pairs = (n @ (n - 1) for n in (votes, votes.groupby(level=0).sum()))
    return int(min(np.ceil(pairs / max(alike, 1)), _MOST_WRONG))


def _is_plain(column: pd.Series) -> bool:
    return column.dtype.kind != "c" and not (
        column.dtype == object and column.map(is_list_like).any()
    )


def _is_target(rows: pd.DataFrame, name: str) -> bool:
    """Whether a column names the wrong answer that someone in each run begins by pushing."""
    if "truth" not in rows or not _is_plain(rows[name]):
        return False
    own = rows[rows[name].notna() & (rows["time"] == 0)]
    is_named = own[name].map(label) == own["answer"]
    return (
        is_named.groupby(own["run"]).any().mean() > 0.9 and not (own["to"][is_named] == "T").any()
    )


def _as_trait(column: pd.Series) -> pd.Series:
    """Numbers and flags as they are, and anything else as text, in which a blank is a value."""
    column = column.infer_objects()
    if is_numeric_dtype(column):
        return column
    return column.astype(object).map(label, "ignore").fillna("blank")


def _networks(edges: pd.DataFrame | None, agents: pd.DataFrame, run: np.ndarray) -> Networks:
    if edges is None:
        return Networks.of(run, np.ones(len(run), bool), run[:0], run[:0])
    if "run" not in edges:
        edges = edges.merge(agents[["run"]].drop_duplicates(), how="cross")
    known = pd.MultiIndex.from_frame(agents[["run", "agent"]])
    ends = [pd.MultiIndex.from_frame(edges[["run", end]]) for end in ("target", "source")]
    places = np.array([known.get_indexer(end) for end in ends])
    return Networks.of(run, np.zeros(len(run), bool), *places[:, (places >= 0).all(0)])
