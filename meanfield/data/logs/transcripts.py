"""Debates as the code of "Improving Factuality and Reasoning in Language Models through
Multiagent Debate" saves them: {question: [each agent's chat messages, the truth]}.
"""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from meanfield.data.errors import InputError, listing
from meanfield.data.files.reading import as_path, read_text, suffix
from meanfield.data.logs import grades
from meanfield.data.replies import grader_for, listed_options
from meanfield.data.tables import read_table
from meanfield.data.tables.cells import label
from meanfield.data.tables.records import read_records
from meanfield.data.traces import find_calls, read_trace
from meanfield.data.traces.messages import ROLES, Message, as_message
from meanfield.data.truths import Truths, TruthSource, read_truths

# An object whose first value opens two arrays. A table's rows never do.
_DEBATES = re.compile(r'\s*\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*\[\s*\[')
_LAYOUT = "A debate is [agents, truth], and each agent is a list of {role, content} messages."
_LABELS = ("run", "question", "agent", "answer", "truth")


def read_transcripts(source: object, *, truth: TruthSource | None = None) -> pd.DataFrame:
    """Read debates, traces or histories as an answers table, to check how they were understood.

    Args:
        source: A JSON file, or a dict, that maps each question to its agents' chats and its truth;
            or a trace or a history, as `read_log` takes one.
        truth: The right answers, as in `read_log`.

    Returns:
        A row for each `reply`, beside the `answer` that was found in it. Rounds are numbered from
        0, as are a debate's runs and agents. A trace also has its `clock`, and whom each `hears`.
    """
    truths = None if truth is None else read_truths(truth)
    if (calls := find_calls(source)) is not None:
        return read_trace(calls, source, truths, None, needs_edges=False).answers
    if (debates := find_debates(source)) is None:
        raise InputError(f"{source} does not hold debate transcripts or a trace. {_LAYOUT}")
    return debate_answers(debates, "the log" if debates is source else str(source), truths)


def find_debates(source: object) -> Mapping[Any, Any] | None:
    """The debates, by question, if `source` holds transcripts."""
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | os.PathLike):
        return None
    path = as_path(source)
    if suffix(path) in (".p", ".pkl", ".pickle"):
        raise InputError(
            f"{path} is a pickle, which can run code when opened. If you trust it, load it "
            "yourself and give read_log the result."
        )
    if suffix(path) != ".json":
        return None
    text = read_text(path)
    if not _DEBATES.match(text) or '"content"' not in text:
        return None
    debates, *others = read_records(path).values()
    if others:
        raise InputError(f"{path} holds several JSON documents. Give each its own file.")
    return debates


def debate_answers(debates: Mapping[Any, Any], name: str, truths: Truths | None) -> pd.DataFrame:
    """A row for each reply."""
    rows = []
    for run, (question, debate) in enumerate(debates.items()):
        chats, truth = _parts(debate, f"{name}, debate {run} ({listing([question])})")
        truth = truths.of(question, run) if truths else truth
        asked = next((m.text for chat in chats for m in chat if m.role == "user"), "")
        replies = [_replies(chat) for chat in chats]
        listed = listed_options(label(question)) or listed_options(asked)
        grader = grader_for(truth, listed, () if truth else tuple(chain(*replies)))
        rows += [
            (run, question, turn, agent, grader.read(reply), grader.truth, reply)
            for agent, own in enumerate(replies)
            for turn, reply in enumerate(own)
        ]
    if not rows:
        raise InputError(f'{name} has no message whose role is "assistant". {_LAYOUT}')
    columns = ["run", "question", "round", "agent", "answer", "truth", "reply"]
    table = pd.DataFrame(rows, columns=columns, index=range(1, len(rows) + 1))
    if truths:
        table = truths.keep_known(table, "question", name)
    elif (untold := table["truth"].isna()).all():
        table = table.drop(columns="truth")
    elif untold.any():
        run = table.loc[untold, "run"].iloc[0]
        raise InputError(f"{name}, debate {run} has no truth, as others do. Add it.")
    return read_table(table, name=name, labels=_LABELS)


def report_unclear(table: pd.DataFrame) -> None:
    """Say how many replies hold no clear answer, and show the first."""
    grades.report_unclear(table.assign(answer=table["reply"].fillna("")), table["answer"])


def _replies(chat: list[Message]) -> list[str]:
    """An agent's reply in each round. Its calls of tools on the way to one are no rounds."""
    replies = []
    for at, message in enumerate(chat):
        if message.role != "assistant":
            continue
        roles = (chat[i].role for i in range(at + 1, len(chat)))
        following = next((role for role in roles if role in ("assistant", "user")), None)
        # A round that ends with a tool's result has no reply, and the next must not take its place.
        is_unanswered = following == "user" and chat[at + 1].role == "tool"
        if (
            not (message.calls or [later.role for later in chat[at + 1 : at + 2]] == ["tool"])
            or is_unanswered
            or (message.text.strip() and following != "assistant")
        ):
            replies.append(message.text)
    return replies


def _parts(debate: Sequence[Any], place: str) -> tuple[list[list[Message]], str | None]:
    """Each agent's messages, and the truth if there is one."""
    try:
        told = len(debate) == 2 and not isinstance(debate[1], list | tuple | Mapping)
        chats, truth = debate if told else (debate, None)
        messages = [[_message(message, place) for message in chat] for chat in chats]
    except (TypeError, LookupError, AttributeError):
        raise InputError(f"{place} is not laid out as a debate. {_LAYOUT}") from None
    return messages, None if truth is None else label(truth) or None


def _message(fields: Mapping[str, Any], place: str) -> Message:
    if label(fields["role"]).lower() not in ROLES:
        raise InputError(
            f"{place} has a message with the role {listing([fields['role']])}. If that is a reply, "
            'give it the role "assistant", and otherwise "user", "system" or "tool".'
        )
    if not (message := as_message(fields)).calls and "content" not in fields:
        raise KeyError("content")
    return message
