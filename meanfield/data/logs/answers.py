"""The answers table: what each agent said in each round, turned into decisions."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError, at_most, listing, notice
from meanfield.data.logs.decisions import LABELS, NUMBERS
from meanfield.data.logs.grades import as_own_states, graded
from meanfield.data.logs.networks import LogEdges
from meanfield.data.logs.states import (
    LEADING_WRONG,
    in_usual_order,
    require_states,
)
from meanfield.data.replies import spelling
from meanfield.data.tables import numbers, origin, require, require_column, where
from meanfield.data.tables.cells import label
from meanfield.data.tables.codes import consolidated, groups
from meanfield.data.tables.headings import column_hint

_COLUMNS = ("round", "agent", "answer")
_TRUTH = re.compile("tru|gold|correct|right|label|target|solution|expected|reference", re.I)
_STATE = "*state"
_MOST_ANSWERS = 100
_MOST_ROUNDS = 10_000_000
_LARGEST_ROUND = 1e15


def check_answers(table: pd.DataFrame) -> None:
    """Refuse an answers table that lacks a column or gives two answers for one turn."""
    if lacking := [column for column in _COLUMNS if column not in table]:
        others = [column for column in table.columns if column not in (*LABELS, *NUMBERS)]
        raise InputError(
            f'{origin(table)} has no column "{lacking[0]}", which an answers table needs. '
            f"{how_to_map(table)} {column_hint(lacking[0], table.columns, others)}"
        )
    require(table, ["agent", "round", *(["run"] if "run" in table else [])], "")
    rounds = numbers(table, "round", low=-_LARGEST_ROUND, high=_LARGEST_ROUND)
    if (broken := rounds != rounds.round()).any():
        place, row = where(table, broken)
        raise InputError(f'{place}: "round" is {row["round"]}. Number the rounds 0, 1, 2, ….')
    table["round"] = rounds.astype(np.int64)
    if (again := table.duplicated([c for c in ("run", "round", "agent") if c in table])).any():
        place, row = where(table, again)
        raise InputError(
            f'{place}: agent "{row["agent"]}" answers round {row["round"]} a second time. '
            'Drop the repeat, or give each run its own label in the column "run".'
            + ("" if "run" in table else f" {how_to_map(table)}")
        )


def how_to_map(table: pd.DataFrame) -> str:
    """A sentence that offers --columns for each column of an answers table that this one lacks."""
    pairs = ",".join(f"{name}=…" for name in ("run", *_COLUMNS, "truth") if name not in table)
    return f"Other names can be mapped: --columns {pairs} (or columns=)."


def answer_states(
    table: pd.DataFrame, given: Sequence[str] | None, *, leading_wrong: bool
) -> tuple[pd.Series, tuple[str, ...]]:
    """Each answer's state, and the log's states."""
    if table["answer"].isna().all():
        raise InputError(
            f'{origin(table)}: every "answer" is blank. Fill in those that were given.'
        )
    if leading_wrong:
        require_column(table, "truth", "Only the truth tells which answers are wrong.")
    if "truth" in table:
        require(table[table["answer"].notna()], ["truth"], "")
        state = graded(table, leading_wrong=leading_wrong)
        _tell_questions_apart(table)
    else:
        state = as_own_states(table, given or ())
    if given is not None:
        require_states(table.assign(answer=state), "answer", given)
        return state, tuple(given)
    found = set(state.dropna().unique())
    if leading_wrong:
        return state, tuple(name for name in ("T", LEADING_WRONG, "H", "D") if name in found)
    mend = 'Each would be a state. Add a column "truth" (or map one: truth=…), or group them.'
    at_most(len(found), _MOST_ANSWERS, f"Different answers in {origin(table)}", mend)
    if "truth" not in table:
        _warn_of_unnamed_truth(table, found)
    return state, in_usual_order(found)


def answer_decisions(
    table: pd.DataFrame, state: pd.Series, states: Sequence[str], network: LogEdges, clock: Clock
) -> pd.DataFrame:
    """Every answer, with the agent's own and its speakers' states of the round before.

    `from` is blank in a run's first round, where `time` is 0, and after a missing answer. In turns
    the states are the latest, and the rows are put in the order spoken.
    """
    if clock.in_order:
        table = _as_spoken(table.assign(**{_STATE: state}))
        state = table.pop(_STATE)
    rounds = table["round"].to_numpy()
    run = pd.factorize(table["run"])[0] if "run" in table else np.zeros(len(table), dtype=int)
    agent = pd.factorize(table["agent"])[0]
    time = rounds - pd.Series(rounds).groupby(run).transform("min").to_numpy()
    mend = "Number the rounds 0, 1, 2, …."
    at_most(
        time.max(), _MOST_ROUNDS, f"Rounds from first to last in a run of {origin(table)}", mend
    )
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
    if clock.in_order:
        heard = network.heard_latest(table, run, holds)
    else:
        heard = network.heard(table, turn, holds)[before]
    heard = np.where(before[:, None] >= 0, heard, 0)
    derived = {
        "step": rounds,
        "time": time.astype(float),
        "from": state.array.take(before, allow_fill=True),
        "to": state,
        **{f"n_{name}": heard[:, i] for i, name in enumerate(states)},
    }
    if replaced := [column for column in derived if column in table]:
        notice(f"{origin(table)}: {listing(replaced)} is worked out anew. Rename it to keep it.")
    rows = pd.DataFrame(dict(table.items()) | derived, copy=False)
    rows.attrs = table.attrs
    return consolidated(rows)


def _as_spoken(table: pd.DataFrame) -> pd.DataFrame:
    """By `step`, or by round and then as they stand. A round is then an agent's nth answer."""
    run = pd.factorize(table["run"])[0] if "run" in table else np.zeros(len(table), int)
    steps = [numbers(table, "step")] if "step" in table else []
    keys = [table["round"], *steps]
    # A step that counts within rounds recurs in a run, and one that counts through it does not.
    if steps and len(groups([run, *steps])[1]) == len(table):
        keys = steps
    order = np.lexsort([*keys[::-1], run])
    table, run = table.iloc[order].drop(columns="step", errors="ignore"), run[order]
    first = table["round"].groupby(run).transform("min")
    return table.assign(round=first + table.groupby([run, table["agent"].to_numpy()]).cumcount())


def _warn_of_unnamed_truth(table: pd.DataFrame, answers: set[str]) -> None:
    """Point to a column that holds one of the answers for each question."""
    asked = [table[column] for column in ("run", "question") if column in table]
    said = {answer.casefold() for answer in answers}
    for column in (name for name in table.columns if name not in (*LABELS, *NUMBERS)):
        held = {label(cell).casefold() for cell in table[column].iloc[:: len(table) // 100 + 1]}
        # Small numbers are as likely to be a seed or a treatment.
        is_telling = _TRUTH.search(column) or not all(text.isdecimal() for text in held)
        if is_telling and 2 * len(held & said) > len(held):
            with suppress(TypeError):  # lists cannot be compared
                if len(groups([*asked, table[column]])[1]) == (
                    len(groups(asked)[1]) if asked else 1
                ):
                    notice(
                        f'{origin(table)} has no column "truth", so the answers themselves are the '
                        f'states. If "{column}" is the right answer, give --columns truth={column} '
                        "(or columns=). If not, name the states with --states (or states=)."
                    )
                    return


def _tell_questions_apart(table: pd.DataFrame) -> None:
    """Split a label that several questions share, as when each task numbers its own from 0."""
    if "question" not in table or "run" not in table:
        return
    case, firsts = groups([table["run"], table["question"], table["truth"]])
    cases = table[["run", "question", "truth"]].iloc[firsts].reset_index(drop=True)
    truths = cases["truth"].map(spelling, na_action="ignore")
    truths = truths.fillna(truths.groupby([cases["run"], cases["question"]]).transform("first"))
    is_shared = truths.groupby(cases["question"]).transform("nunique") > 1
    # Within one run, the options were shuffled for each agent.
    is_shuffled = truths.groupby([cases["run"], cases["question"]]).transform("nunique") > 1
    if is_shared.any() and not is_shuffled.any():
        labels = cases["question"].mask(is_shared, cases["question"] + " (" + truths + ")")
        table["question"] = labels.array.take(case)
        notice(
            f"{origin(table)}: question {listing(cases['question'][is_shared].unique(), 1)} has "
            "several truths, so each is a question of its own, such as "
            f"{listing(labels[is_shared], 1)}."
        )
