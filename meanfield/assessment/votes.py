"""Debate against a vote of independent answers that costs as much."""

from collections.abc import Callable
from functools import cache
from itertools import cycle, islice

import networkx as nx
import numpy as np
import pandas as pd
from jaxtyping import Float

from meanfield.assessment.intervals import LEVEL, Change
from meanfield.assessment.outcomes import Outcomes
from meanfield.data.errors import InputError
from meanfield.data.logs import Log
from meanfield.data.logs.talks import BLANK, RIGHT, Talks
from meanfield.data.measures import leads
from meanfield.forecasting.forecast import forecast
from meanfield.forecasting.result import Forecast
from meanfield.kernels.base import AbstractKernel

_BALLOTS, _REPLICAS, _MOST_SIZES, _MOST_CASTS, _MOST_VOTERS = 4096, 8192, 4, 8, 2000
# Agents in all the simulated votes of one size.
_MOST_WORK = 400_000


def votes(
    talks: Talks, runs: pd.DataFrame, outcomes: Outcomes, kernel: Callable[[], AbstractKernel]
) -> pd.DataFrame:
    """A row for each number of agents and of rounds. The kernel is asked for only if needed."""
    alone = talks.calls[talks.calls["is_alone"] & talks.calls["run"].isin(runs.index)]
    pools = alone.groupby(alone["run"].map(runs["pool"]))["answer"].agg(_tally)
    # In a chat the first round is already a discussion.
    first, rows = 0 if talks.is_chat else 1, []
    for agents, own in runs[runs["pool"].isin(pools.index)].groupby("agents"):
        rounds = list(range(first, own["rounds"].max() + 1))
        right, calls, tokens = (
            table.loc[own.index, rounds]
            for table in (outcomes.right, outcomes.calls, outcomes.tokens)
        )
        sizes = {"": calls.mean().round().astype(int)}
        price = alone["tokens"][alone["run"].isin(own.index)].mean()
        if price > 0:
            sizes["token_"] = (tokens.mean() / price).round().astype(int).clip(lower=1)
        rival = _Rival(talks.log, own, own["pool"].map(pools), kernel, pd.concat(sizes))
        for turn in rounds:
            row = {"agents": agents, "rounds": turn}
            for unit, size in sizes.items():
                row |= {unit + name: x for name, x in rival(right[turn], size[turn]).items()}
            rows.append(row | ({"tokens": tokens[turn].mean()} if price > 0 else {}))
    return pd.DataFrame(rows)


class _Rival:
    """The vote that some runs are set against.

    It is drawn from the first answers to the same question. Where those are too few, it takes as
    many as every run has, and the kernel adds only what the further voters would gain.
    """

    def __init__(
        self,
        log: Log,
        runs: pd.DataFrame,
        pools: pd.Series,
        kernel: Callable[[], AbstractKernel],
        sizes: pd.Series,
    ) -> None:
        self._log, self._runs, self._pools, self._kernel = log, runs, pools, kernel
        self._have = pools.map(sum)
        self._most = self._have.quantile(0.5, interpolation="higher")
        self._sizes = np.unique(sizes[sizes > self._most].clip(upper=_MOST_VOTERS))
        self._gains: Float[np.ndarray, "3 size"] | None = None

    def __call__(self, debate: pd.Series, voters: int) -> dict[str, object]:
        logged = voters if voters <= self._most else self._have.min()
        has = self._have >= logged
        vote = self._pools[has].map(lambda pool: _wins(pool, logged))
        change = Change.paired(debate[has] - vote, self._runs["question"][has])
        # If every answer is right, or none is, more voters change nothing.
        is_short = logged < voters and len(self._log.states) > 1
        if is_short:
            # The kernel's few voters may be worse than the log's, and so have more to gain.
            room = -vote.mean(), 1 - vote.mean()
            change = change.less(Change(*np.clip(self._gain(voters), *room)))
        accuracy = debate[has].mean()
        about = {
            "debate": accuracy,
            "vote": np.clip(accuracy - change.estimate, 0, 1),
            "voters": voters,
        }
        source = "kernel" if is_short else "log"
        return {**change._asdict(), **about, "runs": has.sum(), "source": source}

    def _gain(self, voters: int) -> Change:
        """A vote's accuracy is smooth in its size, so a few sizes stand for many."""
        if self._gains is None:
            if len(self._sizes) > _MOST_SIZES:
                ends = self._sizes[0], self._sizes[-1]
                self._sizes = np.geomspace(*ends, _MOST_SIZES).round().astype(int)
            self._gains = _simulated_gains(
                self._log, self._runs, self._kernel(), self._have.min(), self._sizes
            )
        at = np.log(voters), np.log(self._sizes)
        return Change(*(float(np.interp(*at, own)) for own in self._gains))


def _tally(answers: pd.Series) -> tuple[int, ...]:
    """How many are blank, right, and of each wrong answer."""
    counts = answers.value_counts()
    return counts.get(BLANK, 0), counts.get(RIGHT, 0), *counts[counts.index > RIGHT]


@cache
def _wins(pool: tuple[int, ...], voters: int) -> float:
    """The chance that so many, drawn without replacement, vote for the right answer."""
    ballots = np.random.default_rng([voters, *pool]).multivariate_hypergeometric(
        pool, voters, _BALLOTS
    )
    return float(leads(ballots[:, 1:]).mean())


def _simulated_gains(
    log: Log, runs: pd.DataFrame, kernel: AbstractKernel, fewest: int, sizes: np.ndarray
) -> Float[np.ndarray, "3 size"]:
    """What votes of these sizes gain over one of `fewest`, with agents like those of the runs."""
    if kernel.initial is None:
        raise InputError("The log has too few first answers to say what a vote would give.")
    # A kernel over states is compiled for each network, so one run stands for each value of u.
    drawn = runs.sample(min(len(runs), _MOST_CASTS), random_state=0)
    some, found, weights = log.select(runs=drawn["name"]), [], []
    for u, alike in drawn.groupby("u", dropna=False)["name"]:
        casts = [some.graph(run) for run in alike.iloc[: None if kernel.options else 1]]
        few, *more = (_vote(kernel, casts, n, None if pd.isna(u) else u) for n in (fewest, *sizes))
        found.append(np.hstack([one.gain(few, "plurality", LEVEL) for one in more]))
        weights.append(len(alike))
    return np.average(found, 0, weights)


def _vote(kernel: AbstractKernel, casts: list[nx.DiGraph], size: int, u: float | None) -> Forecast:
    graphs = [nx.empty_graph(size, nx.DiGraph) for _ in casts]
    for graph, cast in zip(graphs, casts, strict=True):
        traits = islice(cycle(own for _, own in cast.nodes(data=True)), size)
        graph.add_nodes_from(enumerate(traits))
    return forecast(kernel, graphs, [0], u=u, replicas=min(_REPLICAS, _MOST_WORK // int(size)))
