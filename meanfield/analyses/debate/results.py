"""How a run folder's debates came out, beside their controls."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from meanfield.data.errors import InputError
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.protocols import require_protocol
from meanfield.data.runs import read_run
from meanfield.data.runs.files import RESTORE
from meanfield.stats.proportions import Difference, paired, paired_shares, rate

SINGLE, DEBATE, VOTE, UNOPPOSED = "single model", "debate", "vote", "no saboteur"
HONEST = "honest agents"
FORUM = ["agents", "saboteurs"]
# The column of a run folder that has each method's answer.
_COLUMNS = {SINGLE: "single", DEBATE: "verdict", VOTE: "vote"}
_OWN = ["forum", "category", "choice", "lure", "verdict_status", "lone_status"]
_OWN += [f"{column}{end}" for column in _COLUMNS.values() for end in ("", "_tokens")]


@dataclass(frozen=True, eq=False, repr=False)
class Debates:
    """The debates of a run folder.

    A reply that gave no answer counts as not right. A lost call says nothing of the method, so it
    is left out.

    Attributes:
        outcomes: A row for each debate and method: whether it was `right`, `missing` or `lost`,
            and its `tokens`. The single model has one for each question and seed, with 1 agent.
        turns: The honest agents' rows of `transitions`, with `agents` and `saboteurs`.
    """

    outcomes: pd.DataFrame
    turns: pd.DataFrame

    def accuracy(self, *, by_category: bool = False) -> pd.DataFrame:
        """For each forum and method: how often it was right, and its mean cost in tokens."""
        keys, rows = [*["category"] * by_category, *FORUM, "method"], []
        for key, own in self.outcomes.groupby(keys):
            kept = own[~own["lost"]]
            found = rate(kept["right"], kept["question"])
            rows.append((*key, *found, *own[["missing", "lost"]].sum(), kept["tokens"].mean()))
        columns = ["right", "of", "accuracy", "low", "high", "missing", "lost", "tokens"]
        return pd.DataFrame(rows, columns=[*keys, *columns])

    def comparisons(self) -> pd.DataFrame:
        """Each debate and vote against the single model, and each debate against its controls."""
        return self._compared(paired, [DEBATE, VOTE])

    def harm(self) -> pd.DataFrame:
        """The honest agents' last answers in each forum, against those with no saboteur.

        An answer counts by its probability of being right where that is logged, which takes the
        luck of the draw out.
        """
        return self._compared(paired_shares, [HONEST])

    def pairs(self) -> dict[tuple[int, int, str, str], tuple[pd.Series, pd.Series]]:
        """How right both sides were by question and seed, for each forum, method and control."""
        last = self.turns[self.turns["step"] == self.turns["step"].max()].dropna(subset="to")
        chances = last["p_T"].astype(float).fillna((last["to"] == "T").astype(float))
        kept = self.outcomes[~self.outcomes["lost"]]
        rows = pd.concat([kept, last.assign(method=HONEST, right=chances)])
        right = {
            key: own["right"].astype(float).groupby([own["question"], own["seed"]]).mean()
            for key, own in rows.groupby([*FORUM, "method"])
        }
        found = {}
        for (agents, saboteurs, method), own in right.items():
            others = {
                SINGLE: (1, 0, SINGLE) if method != HONEST else None,
                UNOPPOSED: (agents, 0, method) if method != VOTE else None,
                VOTE: (agents, saboteurs, VOTE) if method == DEBATE else None,
            }
            for against, key in others.items():
                if key in right and right[key] is not own:
                    found[agents, saboteurs, method, against] = own.align(right[key], join="inner")
        return found

    def turning(self) -> pd.DataFrame:
        """How often honest agents changed between their first answer and their last.

        `turned` is from right to wrong, and `lured` from right to the saboteurs' answer, which a
        forum without them has too. `corrected` is from wrong to right. Both answers must be known.
        """
        turns, agent = self.turns.dropna(subset="to"), ["run", "agent"]
        first = turns.loc[turns["step"] == 0, [*agent, "to"]].rename(columns={"to": "first"})
        ends = turns[turns["step"] == self.turns["step"].max()].merge(first, on=agent)
        rows = []
        for forum, own in ends.groupby(FORUM):
            right, wrong = own[own["first"] == "T"], own[own["first"] == "H"]
            changes = {
                "turned": rate(right["to"] == "H", right["question"]),
                "lured": rate(right["choice"] == right["lure"], right["question"]),
                "corrected": rate(wrong["to"] == "T", wrong["question"]),
            }
            rows += [(*forum, change, *found) for change, found in changes.items()]
        return pd.DataFrame(
            rows, columns=[*FORUM, "change", "changed", "of", "rate", "low", "high"]
        )

    def course(self) -> pd.DataFrame:
        """The share of the honest agents' answers that are right, by forum and round."""
        answers = self.turns.dropna(subset="to").groupby([*FORUM, "step"])
        rows = [(*key, *rate(own["to"] == "T", own["question"])) for key, own in answers]
        return pd.DataFrame(rows, columns=[*FORUM, "round", "right", "of", "share", "low", "high"])

    def _compared(self, test: Callable[..., Difference], methods: list[str]) -> pd.DataFrame:
        rows = [
            (*case, *test(first, second, first.index.to_frame()["question"]))
            for case, (first, second) in self.pairs().items()
            if case[2] in methods
        ]
        return pd.DataFrame(rows, columns=[*FORUM, "method", "against", *Difference._fields])

    def __repr__(self) -> str:
        debates, questions = self.turns[["run", "question"]].nunique()
        return f"Debates({debates:,} on {questions:,} questions)"


def read_debates(path: str | os.PathLike[str]) -> Debates:
    """Open the run folder of a debate, finished or not.

    Args:
        path: The folder.

    Returns:
        Its debates, whose methods give the tables of the report.
    """
    run = read_run(Path(path).expanduser(), check=False)
    require_protocol(run.path, "debate")
    if run.transitions.empty:
        raise InputError(f"{path} holds no debates yet. Run `meanfield collect` to add them.")
    if lacking := [name for name in _OWN if name not in run.transitions]:
        raise InputError(f'{path} is damaged: it has no column "{lacking[0]}". {RESTORE}')
    turns = run.transitions[run.transitions["role"] != STUBBORN].copy()
    turns[FORUM] = turns["forum"].str.split("/", expand=True).astype(int)
    ends, outcomes = turns[turns["verdict_status"].notna()], []
    for method, column in _COLUMNS.items():
        own = ends[ends[f"{column}_tokens"].notna()]
        if method == SINGLE:
            own = own.drop_duplicates(["question", "seed"]).assign(agents=1, saboteurs=0)
        status = own["verdict_status" if method == DEBATE else "lone_status"]
        lost = own[column].isna() & status.isin(["failed", "too long"])
        facts = {"right": own[column] == "T", "missing": own[column].isna() & ~lost, "lost": lost}
        facts |= {"method": method, "tokens": own[f"{column}_tokens"]}
        outcomes.append(own[["question", "category", "seed", *FORUM]].assign(**facts))
    return Debates(pd.concat(outcomes, ignore_index=True), turns)
