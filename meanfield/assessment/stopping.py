"""When to stop: what each round gains, and what rules for stopping early save and cost."""

import numpy as np
import pandas as pd

from meanfield.assessment.intervals import Change
from meanfield.assessment.outcomes import Outcomes
from meanfield.data.logs.talks import BLANK

EVERY_ROUND, HELD_OUT = "every round", "picked on other questions"
AFFORDABLE = 0.01
"""A rule is picked if it saves most among those that cost no more accuracy than this."""

_FOLDS, _MOST_FIXED = 5, 10


def gains(runs: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    """Of the runs that had each round. `accuracy` is of them all."""
    right, rows = outcomes.right.loc[runs.index], []
    for turn in range(1, runs["rounds"].max() + 1):
        had = runs["rounds"] >= turn
        gain = Change.paired((right[turn] - right[turn - 1])[had], runs["question"][had])
        levels = {"before": right[turn - 1].mean(), "accuracy": right[turn].mean()}
        rows.append({"round": turn, **gain._asdict(), **levels, "runs": had.sum()})
    return pd.DataFrame(rows)


def rules(runs: pd.DataFrame, outcomes: Outcomes, *, has_truth: bool) -> pd.DataFrame:
    """Fixed rules learn nothing from the runs. Picking one does, so that is cross-validated."""
    last = runs["rounds"].max()
    right, leader, agreement, is_still, calls, tokens = (
        table.loc[runs.index, :last].to_numpy() for table in vars(outcomes).values()
    )
    has_answer, turn = leader != BLANK, np.arange(last + 1)
    is_met = {
        EVERY_ROUND: turn == last,
        "unanimous": agreement == 1,
        "no change": is_still & has_answer,
        "two thirds agree": agreement >= 2 / 3 - 1e-9,
        "same winner twice": (np.diff(leader, prepend=BLANK) == 0) & has_answer,
    } | {f"after round {k}": turn == k for k in range(min(last, _MOST_FIXED))}
    ends = turn >= runs[["rounds"]].to_numpy()
    stops = pd.DataFrame({rule: (met | ends).argmax(1) for rule, met in is_met.items()}, runs.index)

    def against_the_end(values: np.ndarray) -> pd.DataFrame:
        early = np.take_along_axis(values, stops.to_numpy(), 1)
        return pd.DataFrame(early - values[:, -1:], stops.index, stops.columns)

    # With no truth, every answer that differs from the last round's might be a loss.
    changes = against_the_end(right) if has_truth else -1.0 * (against_the_end(leader) != 0)
    extra = against_the_end(calls)

    def pick(among: np.ndarray | slice) -> str:
        own = changes[among]
        is_cheap = own.mean() - own.sem().fillna(0) >= -AFFORDABLE
        return str(extra[among].mean()[is_cheap].idxmin())

    picked, fold = pick(np.s_[:]), pd.factorize(runs["question"])[0] % _FOLDS
    if fold.max():
        tried = [stops.loc[fold == i, pick(fold != i)] for i in range(fold.max() + 1)]
        stops[HELD_OUT] = pd.concat(tried)
    table = pd.DataFrame(
        {
            rule: Change.paired(own, runs["question"])._asdict()
            for rule, own in against_the_end(right).items()
        }
    ).T
    table = table if has_truth else table * np.nan
    table["calls_saved"] = np.abs(against_the_end(calls).sum()) / calls[:, -1].sum()
    if tokens.any():
        table["tokens_saved"] = np.abs(against_the_end(tokens).sum()) / tokens[:, -1].sum()
    table["answers_changed"] = (against_the_end(leader) != 0).mean()
    table["picked"], table["runs"] = table.index == picked, len(runs)
    return table.drop(EVERY_ROUND).rename_axis("rule").reset_index()
