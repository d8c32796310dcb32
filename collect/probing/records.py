"""Probes as rows of a run folder: as they are made, and in the finished log."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from collect.probing.evidence import Evidence, Probe
from collect.probing.readers import Place, Readers
from collect.probing.situations import COUNTS, FIRST, OWN, READER, Demand
from collect.protocols.choices import MISSING, written
from collect.protocols.network.answering import ConsideredAnswers

Row = dict[str, Any]

# What a batch's rows need, beyond a log's, for probing to go on from them.
OF_A_BATCH = {"probe": "text", "calls": "integer"}


def batch_row(readers: Readers, probe: Probe, answers: ConsideredAnswers, i: int) -> Row:
    """A probe, which is agent `i` of `answers`. Its batch adds the `step` and the `calls` made."""
    situation, reader = probe.situation, readers.all[probe.situation[READER]]
    question, slots = reader.setup.question, readers.slots(situation[READER])
    member = np.equal.outer(np.array(question.grades), np.array(question.states))
    counts = np.array(situation[COUNTS])[slots] @ member
    thoughts = answers.thoughts[i] if answers.thoughts else []
    row = {
        **_of_place(next(iter(reader.places.values()))),
        "question": question.name,
        # No time passes, so nothing can mistake the probes for a run's trajectory.
        "time": 0.0,
        "from": None if situation[OWN] == FIRST else question.grades[slots.index(situation[OWN])],
        **{f"n_{state}": int(n) for state, n in zip(question.states, counts, strict=True)},
        "clock": readers.clock,
        "context": reader.context,
        "model": reader.respondent.model,
        "role": "peer",
        "status": probe.status,
        "tallied": reader.tallies(counts.sum()),
        "answer": answers.text[i],
        "prompt": answers.prompts[i],
        "prompt_tokens": int(answers.prompt_tokens[i]),
        "answer_tokens": int(answers.answer_tokens[i]),
        "thoughts": [written(thought) for thought in thoughts],
        "thought_tokens": sum(thought.answer_tokens for thought in thoughts),
        "reread_tokens": sum(thought.prompt_tokens for thought in thoughts),
        "probe": json.dumps(probe),
    }
    if (choice := answers.choice[i]) != MISSING:
        row |= {"to": question.grades[choice], "choice": question.answers[choice]}
        chances = (np.array(probe.chances) @ member).tolist()
        row |= {f"p_{state}": p for state, p in zip(question.states, chances, strict=True)}
    return row


def probe_in(row: Row) -> Probe:
    """The probe that `batch_row` wrote."""
    return Probe(*map(_frozen, json.loads(row["probe"])))


def log_rows(evidence: Evidence, demand: Demand, made: Sequence[Row]) -> list[Row]:
    """The rows of all the batches, each with its weight, and at every u that shares its prompt."""
    probes, shares = evidence.probes, evidence.shares(demand)
    all_drawn = all(probe.is_drawn for probe in probes if probe.chances)
    rows, turns = [], dict.fromkeys(range(len(evidence.readers.all)), 0)
    for probe, row, share in zip(probes, made, shares, strict=True):
        reader = probe.situation[READER]
        places = list(evidence.readers.all[reader].places.values())
        # A drawn answer is one piece of evidence, and must not be counted at every u.
        if probe.is_drawn or not probe.chances:
            places = [places[turns[reader] % len(places)]]
            turns[reader] += 1
        if all_drawn:
            share = float(bool(probe.chances))
            row = {name: value for name, value in row.items() if not name.startswith("p_")}
        rows += [row | _of_place(place) | {"weight": share / len(places)} for place in places]
    for is_first in (True, False):
        _scale([row for row in rows if (row["from"] is None) == is_first])
    return rows


def _scale(rows: Sequence[Row]) -> None:
    """Make weights sum to Kish's effective number, which is what their drawn answers are worth."""
    weights = np.array([row["weight"] for row in rows])
    if weights.any():
        for row, weight in zip(rows, weights * weights.sum() / (weights**2).sum(), strict=True):
            row["weight"] = float(weight)


def _of_place(place: Place) -> Row:
    setup = place.setup
    fixed = {"run": setup.run, "seed": setup.seed, "u": setup.u, "agent": place.agent}
    return {**setup.columns, **fixed}


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
