"""Agents on a network answer a question again and again, hearing each other's last answers."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from collect.engines.base import Engine, Request, Scores
from collect.protocols.schedules import Turn
from collect.tasks.prompts import Prompt
from collect.tasks.questions import STATES, Question
from meanfield.data.clocks import Clock
from meanfield.data.errors import InputError

Decision = dict[str, Any]


@dataclass
class Conversation:
    """One run as it goes: `states` holds each agent's last answer."""

    run: str
    question: Question
    u: float
    seed: int
    clock: Clock
    prompt: Prompt
    contexts: Mapping[str, str]
    states: dict[str, str] = field(default_factory=dict)

    def request(self, turn: Turn) -> Request:
        """What the agent is asked at this turn."""
        passage = self.question.passage(self.contexts[turn.agent], self.u)
        own, heard = self.states.get(turn.agent), [self.states[other] for other in turn.heard]
        return self.prompt.request(self.question, passage, own, heard, self._random(turn, "order"))

    def decide(self, turn: Turn, request: Request, scores: Scores, model: str) -> Decision:
        """Draw the agent's answer from the model's probabilities, and record the turn."""
        chances = _normalised(scores.log_probabilities)
        if not all(map(math.isfinite, chances)):
            raise InputError(
                f'The model "{model}" gives no probability to any answer of the question '
                f'"{self.question.name}". Choose another model, or other answers.'
            )
        (choice,) = self._random(turn, "answer").choices(range(len(STATES)), chances)
        heard = [self.states[other] for other in turn.heard]
        return {
            "run": self.run,
            "question": self.question.name,
            "seed": self.seed,
            **turn._asdict(),
            "from": self.states.get(turn.agent),
            "to": STATES[choice],
            **{f"n_{state}": heard.count(state) for state in STATES},
            **{f"p_{state}": chance for state, chance in zip(STATES, chances, strict=True)},
            "u": self.u,
            "clock": self.clock,
            "context": self.contexts[turn.agent],
            "answer": request.answers[choice],
            "status": "answered",
            "model": model,
            "role": "peer",
            "prompt_tokens": scores.prompt_tokens,
            "answer_tokens": scores.answer_tokens[choice],
            "prompt": request.prompt,
        }

    def _random(self, turn: Turn, purpose: str) -> Random:
        """The turn's own generator, which no other turn, batching or process can change."""
        name = [self.seed, self.question.name, self.u, turn.agent, turn.step, purpose]
        return Random(json.dumps(name))


def take_turns(
    batch: Sequence[tuple[Conversation, Turn]], engine: Engine, progress: Callable[[float], None]
) -> list[Decision]:
    """Decide a batch of turns, scoring each distinct prompt once. No state is changed.

    `progress` is told the fraction of the batch that is done.
    """
    requests = [conversation.request(turn) for conversation, turn in batch]
    distinct = list(dict.fromkeys(requests))
    scores: dict[Request, Scores] = {}
    for scored in engine.score(distinct):
        scores.update(scored)
        progress(len(scores) / len(distinct))
    return [
        conversation.decide(turn, request, scores[request], engine.name)
        for (conversation, turn), request in zip(batch, requests, strict=True)
    ]


def _normalised(log_probabilities: Sequence[float]) -> list[float]:
    top = max(log_probabilities)
    weights = [math.exp(value - top) for value in log_probabilities]
    return [weight / sum(weights) for weight in weights]
