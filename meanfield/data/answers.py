"""The answers table: what each agent said in each round, turned into decisions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from meanfield.data.cells import report_lookalikes
from meanfield.data.errors import InputError, listing, notice
from meanfield.data.headings import MAPPABLE
from meanfield.data.log_edges import LogEdges
from meanfield.data.states import (
    BLANK_LOOKING,
    GRADES,
    LEADING_WRONG,
    graded,
    in_usual_order,
    require_states,
    with_leading_wrong,
)
from meanfield.data.tables import numbers, origin, require, require_column, where

_NEEDS = f'An answers table has "run", "round", "agent" and "answer". {MAPPABLE}'
_MOST_STATES = 100


def check_answers(table: pd.DataFrame) -> None:
    """Refuse an answers table that lacks a column or gives two answers for one turn."""
    require_column(table, "answer", _NEEDS)
    require(table, ["agent", "round", *(["run"] if "run" in table else [])], _NEEDS)
    rounds = numbers(table, "round")
    if (broken := rounds != rounds.round()).any():
        place, row = where(table, broken)
        raise InputError(f'{place}: "round" is {row["round"]}. Number the rounds 0, 1, 2, ….')
    table["round"] = rounds.astype(np.int64)
    if (again := table.duplicated([c for c in ("run", "round", "agent") if c in table])).any():
        place, row = where(table, again)
        raise InputError(
            f'{place}: agent "{row["agent"]}" answers round {row["round"]} a second time. '
            'Drop the repeat, or give each run its own label in the column "run".'
        )


def answer_states(
    table: pd.DataFrame, given: Sequence[str] | None, *, leading_wrong: bool
) -> tuple[pd.Series, tuple[str, ...]]:
    """Each answer's state, and the log's states."""
    state = table["answer"]
    if state.isna().all():
        raise InputError(
            f'{origin(table)}: every "answer" is blank. Fill in those that were given.'
        )
    if (odd := state.isin(set(BLANK_LOOKING) - set(given or ()))).any():
        place, row = where(table, odd)
        notice(f'{place}: "{row["answer"]}" counts as an answer. If it is missing, leave it blank.')
    if leading_wrong:
        require_column(table, "truth", "Only the truth tells which answers are wrong.")
    if "truth" in table:
        _warn_of_grades(table)
        require(table[state.notna()], ["truth"], "")
        state = graded(state, table["truth"])
        if not (state == "T").any():
            place, row = where(table, state.notna())
            notice(
                f'No answer equals its truth. In {place} they are "{row["answer"]}" and '
                f'"{row["truth"]}": if those mean the same, write them alike.'
            )
        _warn_of_shared_questions(table)
    if leading_wrong:
        state = with_leading_wrong(table, state)
    if given is not None:
        require_states(table.assign(answer=state), "answer", given)
        return state, tuple(given)
    found = set(state.dropna().unique())
    if leading_wrong:
        return state, tuple(name for name in ("T", LEADING_WRONG, "H", "D") if name in found)
    states = in_usual_order(found)
    report_lookalikes(states, origin(table), "answers")
    if len(states) > _MOST_STATES:
        raise InputError(
            f"{origin(table)} has {len(states)} different answers, and each would be a state. "
            'Add a column "truth", or group the answers.'
        )
    return state, states


def answer_decisions(
    table: pd.DataFrame, state: pd.Series, states: Sequence[str], network: LogEdges
) -> pd.DataFrame:
    """Every answer, with the agent's own and its speakers' states of the round before.

    `from` is blank in a run's first round, where `time` is 0, and after a missing answer.
    """
    rounds = table["round"].to_numpy()
    run = pd.factorize(table["run"])[0] if "run" in table else np.zeros(len(table), dtype=int)
    agent = pd.factorize(table["agent"])[0]
    time = rounds - pd.Series(rounds).groupby(run).transform("min").to_numpy()
    turn, turns = pd.factorize(run * (time.max() + 1) + time)
    skipped = (turns % (time.max() + 1) > 0) & ~np.isin(turns - 1, turns)
    if skipped.any():
        place, row = where(table, skipped[turn])
        notice(f"{place}: its run has no round {row['round'] - 1}, so no transition ends here.")

    order = np.lexsort((time, agent, run))
    follows = (
        (np.diff(run[order]) == 0) & (np.diff(agent[order]) == 0) & (np.diff(time[order]) == 1)
    )
    before = np.full(len(table), -1)
    before[order[1:][follows]] = order[:-1][follows]

    holds = pd.Index(states).get_indexer(state)[:, None] == np.arange(len(states))
    heard = np.where(before[:, None] >= 0, network.heard(table, turn, holds)[before], 0)
    derived = {
        "step": rounds,
        "time": time.astype(float),
        "from": state.array.take(before, allow_fill=True),
        "to": state,
        **{f"n_{name}": heard[:, i] for i, name in enumerate(states)},
    }
    if replaced := [column for column in derived if column in table]:
        notice(f"{origin(table)}: {listing(replaced)} is worked out anew. Rename it to keep it.")
    return table.assign(**derived)


def _warn_of_grades(table: pd.DataFrame) -> None:
    answers = set(table["answer"].dropna().unique())
    if "D" in answers and answers <= set(GRADES) and (table["truth"].dropna() == "T").all():
        notice(
            f'{origin(table)}: beside a "truth", the answer "D" is an option letter, and is wrong. '
            'If the answers are graded already and D is "don\'t know", drop the column "truth".'
        )


def _warn_of_shared_questions(table: pd.DataFrame) -> None:
    if "question" in table:
        truths = table.groupby("question", sort=False)["truth"].nunique()
        if (truths > 1).any():
            notice(
                f'{origin(table)}: question "{truths.idxmax()}" has several truths. If these are '
                "different questions, give each its own label."
            )
