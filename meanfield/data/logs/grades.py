"""From the cells of an answers table, which may be whole replies, to states."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, listing, notice
from meanfield.data.logs.states import BLANK_LOOKING, GRADES, LEADING_WRONG
from meanfield.data.replies import DONT_KNOW, Grader, grader_for, listed_options, spelling
from meanfield.data.tables import origin, where
from meanfield.data.tables.codes import factorize, groups

# So many different replies show what form the answers take.
_SAMPLE = 200
_SHOWN = 60


def graded(table: pd.DataFrame, *, leading_wrong: bool) -> pd.Series:
    """T for a right answer, D for "I don't know", H for any other, and a blank for none."""
    answers, truths = set(factorize(table["answer"])[1]), set(factorize(table["truth"])[1])
    if truths == {"T"} and answers <= set(GRADES) and not leading_wrong:
        return table["answer"]  # graded already, so D is no option's letter
    case, read = _read(table)
    grades = [
        answer and ("T" if grader.is_right(answer) else "D" if answer == DONT_KNOW else "H")
        for grader, _, answer in read
    ]
    states = _spread(grades, case, table)
    report_unclear(table, states)
    if "T" not in grades:
        _report_none_right(table, states, [answer for _, _, answer in read if answer])
    if not leading_wrong:
        return states
    return states.mask(_leads(table, answer_keys(table).where(states == "H")), LEADING_WRONG)


def answer_keys(table: pd.DataFrame) -> pd.Series:
    """Each answer in a form that all its spellings share, or a blank if it is none."""
    case, read = _read(table)
    return _spread([answer and grader.key(answer) for grader, _, answer in read], case, table)


def exact_answers(rows: pd.DataFrame) -> pd.Series | None:
    """The same for a run folder's rows, or None if its questions each have one wrong answer."""
    if "choice" in rows:
        return rows["choice"].astype(object)
    return rows["answer"].astype(object) if "score" in rows else None


def as_own_states(table: pd.DataFrame, given: Sequence[str]) -> pd.Series:
    """The answers as states, each in one spelling: as in `given`, or else the plainest."""
    case, read = _read(table, given)
    spellings: dict[str, Counter[str]] = {}
    for (grader, cell, answer), count in zip(read, np.bincount(case), strict=True):
        if answer:
            written = cell if spelling(cell) == spelling(answer) else answer
            spellings.setdefault(grader.key(answer), Counter())[written] += count
    names = {
        key: min(counts, key=lambda name: (len(name), -counts[name], name))
        for key, counts in spellings.items()
    } | {read[0][0].key(name): name for name in given}
    named = [
        cell if cell in given else answer and names[grader.key(answer)]
        for grader, cell, answer in read
    ]
    states = _spread(named, case, table)
    report_unclear(table, states)
    return states


def report_unclear(table: pd.DataFrame, answers: pd.Series) -> None:
    """Say how many of the table's "answer" cells gave none of `answers`, and show the first."""
    given = table["answer"].notna()
    if not (unclear := given & answers.isna()).any():
        return
    row = where(table, unclear)[1]
    place = ", ".join(f"{name} {row[name]}" for name in ("run", "agent", "round") if name in row)
    reply = " ".join(row["answer"].split())
    example = f'{place}: "{"…" * (len(reply) > _SHOWN)}{reply[-_SHOWN:]}"'
    if unclear.equals(given):
        like = f"like the truth {listing([row['truth']])}" if "truth" in table else "in any form"
        raise InputError(
            f"{origin(table)}: no reply holds a clear answer {like} ({example}). "
            "Put the answers themselves in an answers table, written as their truths are."
        )
    notice(
        f"{origin(table)}: {unclear.sum():,} of {given.sum():,} replies have no clear answer, and "
        f"count as missing. The first is {example}."
    )


def _report_none_right(table: pd.DataFrame, states: pd.Series, answers: list[str]) -> None:
    place, row = where(table, states.notna())
    said, right = (listing([row[column]]) for column in ("answer", "truth"))
    found = f"No answer equals its truth. In {place} they are {said} and {right}"
    if len(row["truth"]) > 3 and all(re.fullmatch("[a-z]", spelling(a)) for a in answers):
        raise InputError(f"{found}. Give each truth as its option's letter.")
    notice(f"{found}: if those mean the same, write them alike.")


def _read(
    table: pd.DataFrame, states: Sequence[str] = ()
) -> tuple[np.ndarray, list[tuple[Grader, str, str | None]]]:
    """Each row's case, and each case's grader, cell and answer. Equal rows are read once."""
    asked, questions = factorize(table["question"]) if "question" in table else (0, [])
    # Most questions are mere labels, and those with the same options are read alike.
    alike, listings = pd.factorize(pd.Series([*map(listed_options, questions), None], dtype=object))
    listing = alike[np.broadcast_to(asked, len(table))]
    case, firsts = groups([listing, *(table[c] for c in ("answer", "truth") if c in table)])
    cells = table["answer"].iloc[firsts].fillna("").tolist()
    truths = table["truth"].iloc[firsts].fillna("").tolist() if "truth" in table else None
    sample = (
        ()
        if truths
        else tuple(sorted(set(filter(None, cells)), key=spelling)[:: len(cells) // _SAMPLE + 1])
    )
    letters = {truth for truth in set(truths or ()) if re.fullmatch("[A-Za-z]", truth)}
    has_words = bool(letters) and any(grader_for(t).is_of_words for t in set(truths or ()))
    read = []
    for i, (cell, listed) in enumerate(zip(cells, listing[firsts].tolist(), strict=True)):
        truth = truths[i] if truths else None
        grader = grader_for(truth, listings[listed] if listed >= 0 else None, sample)
        is_blank = not cell or (cell in BLANK_LOOKING and cell != truth and cell not in states)
        answer = None if is_blank else grader.read(cell, is_cell=True)
        # Among questions whose truths are words, "K" is a word too, and "Na" a wrong answer.
        is_word = has_words and listed < 0 and truth in letters
        if is_word and not (is_blank or answer) and " " not in cell:
            answer = cell
        read.append((grader, cell, answer))
    return case, read


def _spread(values: Sequence[str | None], case: np.ndarray, table: pd.DataFrame) -> pd.Series:
    """Each row's value, from that of its case."""
    codes, distinct = pd.factorize(pd.Series(values))
    return pd.Series(distinct.array.take(codes[case], allow_fill=True), index=table.index)


def _leads(table: pd.DataFrame, wrong: pd.Series) -> np.ndarray:
    """Whether each row's wrong answer, if it has one, is its question's leading one.

    That is the commonest in the earliest round that has any wrong answer, so no later outcome
    decides it. A tie goes to the first in the alphabet.
    """
    rounds = table["round"].to_numpy()
    run = groups([table["run"]])[0] if "run" in table else np.zeros(len(table), dtype=int)
    answers = pd.DataFrame(
        {
            "question": groups(
                [table.get("question", run), table["truth"].map(spelling, na_action="ignore")]
            )[0],
            "time": rounds - pd.Series(rounds).groupby(run).transform("min").to_numpy(),
            "said": wrong.to_numpy(),
        }
    )
    votes = answers.dropna().value_counts().reset_index()
    ranked = votes.sort_values(["time", "count", "said"], ascending=[True, False, True])
    leader = ranked.drop_duplicates("question").set_index("question")["said"].to_dict()
    return (
        wrong.notna().to_numpy() & (answers["said"] == answers["question"].map(leader))
    ).to_numpy()
