"""A batch of decisions as rows of a run folder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from collect.protocols.answering import MISSING, written
from collect.protocols.network import Conversation, Decisions, Setup


def rows(setup: Setup, decisions: Decisions) -> pa.Table:
    """Every column of transitions and messages, optional ones included."""
    question, turns, answers = setup.question, decisions.turns, decisions.answers
    size, labels = len(turns.agent), setup.network.labels
    member = np.equal.outer(np.array(question.grades), np.array(question.states))
    said = np.bincount(turns.listener * len(member) + decisions.said, minlength=size * len(member))
    counts, chances = said.reshape(size, -1) @ member, answers.chances @ member
    bounds = np.searchsorted(turns.listener, np.arange(size + 1)).astype(np.int32)
    fixed = {"run": setup.run, "question": question.name, "seed": setup.seed, "u": setup.u}
    fixed |= {"clock": setup.clock, "role": "peer", **setup.columns}
    columns: dict[str, Any] = {
        **{name: pa.repeat(value, size) for name, value in fixed.items()},
        "step": np.array(turns.step),
        "time": turns.step / (1 if setup.clock == "rounds" else len(labels)),
        "agent": _text(labels[turns.agent]),
        "from": _named(question.grades, decisions.before),
        "to": _named(question.grades, answers.choice),
        "choice": _named(question.answers, answers.choice),
        "heard": pa.ListArray.from_arrays(bounds, _text(labels[turns.speaker])),
        "tallied": decisions.tallied,
        "context": _named(list(setup.passages), setup.context[turns.agent]),
        "model": _named([voice.model for voice in setup.voices], setup.voice[turns.agent]),
        "answer": _text(answers.text),
        "status": _text(answers.status),
        "prompt_tokens": answers.prompt_tokens,
        "answer_tokens": answers.answer_tokens,
        # Left coded, since a long passage may be in the prompts of very many agents.
        "prompt": pa.DictionaryArray.from_arrays(answers.which, _text(answers.prompts)),
    }
    for i, state in enumerate(question.states):
        columns[f"n_{state}"] = counts[:, i]
        columns[f"p_{state}"] = pa.array(chances[:, i], from_pandas=True)
    if setup.deliberation:
        thoughts = [[written(thought) for thought in own] for own in answers.thoughts]
        columns["thoughts"] = pa.array(thoughts, pa.list_(pa.string()))
        columns["thought_tokens"] = [sum(t.answer_tokens for t in own) for own in answers.thoughts]
    if setup.rationale:
        replies = [decisions.rationales.get(turn) for turn in range(size)]
        columns["message"] = _text([reply and written(reply) for reply in replies])
        columns["message_status"] = _text([reply and reply.status for reply in replies])
        columns["message_tokens"] = [reply.answer_tokens if reply else 0 for reply in replies]
    return pa.table(columns)


def optional_columns(setups: Sequence[Setup]) -> dict[str, dict[str, str]]:
    """The columns of `rows` that these runs need beyond the usual ones, with their types."""
    transitions, messages = {}, {}
    if any(len(setup.question.answers) > len(setup.question.states) for setup in setups):
        transitions["choice"] = "text"
    if any(setup.overflow == "tally" for setup in setups):
        transitions["tallied"] = "boolean"
    if any(setup.deliberation for setup in setups):
        transitions["thought_tokens"], messages["thoughts"] = "integer", "texts"
    if any(setup.rationale for setup in setups):
        transitions |= {"message_status": "text", "message_tokens": "integer"}
        messages["message"] = "text"
    return {"transitions": transitions, "messages": messages}


def replay(conversation: Conversation, stored: pa.Table) -> None:
    """Move a conversation past its next batch, which was collected before."""
    question, has = conversation.setup.question, stored.column_names
    column, names = ("choice", question.answers) if "choice" in has else ("to", question.grades)
    index = {name: i for i, name in enumerate(names)}
    choice = np.array([index.get(name, MISSING) for name in stored[column].to_pylist()])
    messages = stored["message"].to_pylist() if "message" in has else []
    conversation.advance(choice, dict(enumerate(messages)))


def _text(values: Any) -> pa.Array:
    return pa.array(values, pa.string())


def _named(names: Sequence[str], indices: np.ndarray) -> pa.Array:
    return _text(names).take(pa.array(indices, mask=indices == MISSING))
