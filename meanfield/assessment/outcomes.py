"""Where each run stood after each round."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from meanfield.data.logs.talks import BLANK, RIGHT, Talks


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Tables with a row for each run and a column for each round. A run that has ended stays so.

    Attributes:
        right: Whether the right answer wins the vote. A tie is shared, and no answers are wrong.
        leader: The answer that wins it, or one of those that tie.
        agreement: The share of all its agents who give that.
        is_still: Whether every agent's answer is as it was a round before.
        calls, tokens: Spent so far.
    """

    right: pd.DataFrame
    leader: pd.DataFrame
    agreement: pd.DataFrame
    is_still: pd.DataFrame
    calls: pd.DataFrame
    tokens: pd.DataFrame

    @classmethod
    def of(cls, talks: Talks) -> Self:
        said, run, runs = talks.standing(), talks.agents["run"].to_numpy(), talks.runs
        turn, agent = np.nonzero(said != BLANK)
        ballots = pd.DataFrame({"run": run[agent], "round": turn, "answer": said[turn, agent]})
        votes = ballots.value_counts().rename("votes").reset_index()
        top = votes[votes["votes"] == votes.groupby(["run", "round"])["votes"].transform("max")]
        top = top.assign(right=top["answer"] == RIGHT).groupby(["run", "round"])
        spent = talks.calls.groupby(["run", "round"])["tokens"]

        def wide(values: pd.Series, fill: int = 0) -> pd.DataFrame:
            return values.unstack().reindex(index=runs.index, columns=range(len(said))).fillna(fill)

        moved = pd.DataFrame(np.diff(said, axis=0, prepend=BLANK - 1).T != 0).groupby(run).any()
        return cls(
            wide(top["right"].mean()),
            wide(top["answer"].max(), BLANK),
            wide(top["votes"].max()).div(runs["agents"], axis=0),
            ~moved,
            wide(spent.size()).cumsum(axis=1),
            wide(spent.sum()).cumsum(axis=1),
        )
