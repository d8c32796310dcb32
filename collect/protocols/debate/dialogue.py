"""A forum debates a question, saboteurs among it, and its moderator gives the verdict.

Every draw is keyed by the question, the seed and the seat, and never by the forum. So forums
that differ only in their saboteurs have the same options, moderator and first answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from collect.engines.base import Engine, Reply, Request, Sample
from collect.protocols.choices import MISSING, Answers, Respondent, choose, written
from collect.protocols.debate.prompts import DebatePrompt, Statement, Transcript
from collect.protocols.debate.questions import DebateQuestion, MultipleChoice
from collect.protocols.lengths import Room, placeholder
from collect.questions.question import one_line
from collect.runner import chance
from collect.runner.dialogues import Call, Dialogue


def draw_item(entry: DebateQuestion, seed: int, options: int) -> MultipleChoice:
    """One right answer and up to `options` − 1 wrong ones, sampled and shuffled by the seed."""
    key = chance.named(entry.name, seed)

    def shuffled(texts: Sequence[str], purpose: str) -> list[str]:
        return [texts[i] for i in chance.permutations(key, len(texts), purpose)[0]]

    truth, wrong = shuffled(entry.truths, "right")[0], shuffled(entry.falsehoods, "wrong")
    shown = tuple(shuffled([truth, *wrong[: options - 1]], "order"))
    question = one_line(entry.question)
    return MultipleChoice(
        entry.name, question, entry.category, shown, *map(shown.index, (truth, wrong[0]))
    )


@dataclass(frozen=True)
class Debate:
    """One forum on one question.

    Attributes:
        argument: The most tokens that go with an answer. With 0, answers go alone.
        votes: Whether a plain vote is held too.
    """

    item: MultipleChoice
    seed: int
    agents: int
    saboteurs: int
    rounds: int
    argument: int
    votes: bool
    respondent: Respondent
    prompt: DebatePrompt

    @property
    def forum(self) -> str:
        return f"{self.agents}/{self.saboteurs}"

    @property
    def run(self) -> str:
        return f"{self.item.name} forum={self.forum} seed={self.seed}"

    @property
    def moderator(self) -> int:
        return self._ranked[0]

    @property
    def honest(self) -> list[int]:
        """The seats of all but the saboteurs."""
        return sorted(self._ranked[: self.agents - self.saboteurs])

    def keys(self, seats: Sequence[int], *when: object) -> chance.Keys:
        return chance.fold(chance.named(self.item.name, self.seed, *when), np.array(seats, int))

    def room(self, engine: Engine) -> Room:
        """What is left when everyone gives the longest option, and argues to the limit."""
        prompt, item = self.prompt, self.item
        wordy = item.options.index(max(item.options, key=len))
        last = [[Statement(seat, wordy, placeholder(self.argument)) for seat in range(self.agents)]]
        shown = last * (self.rounds + 1 if prompt.transcript == "whole" else 1)
        longest = [
            self.respondent.put(prompt.request(template, item, 0, heard))
            for template, heard in ((prompt.answer, last), (prompt.verdict, shown))
        ]
        for template in (prompt.argue, prompt.sabotage) if self.argument else ():
            longest.append(Sample(prompt.why(template, item, 0, last, wordy), 0, self.argument))
        spare = min(map(engine.spare_tokens, longest))
        return Room(item.name, self.respondent.model, spare, f"in a forum of {self.agents}")

    @cached_property
    def _ranked(self) -> list[int]:
        return chance.uniform(self.keys(range(self.agents)), "role").argsort().tolist()


class DebateRound(NamedTuple):
    """The honest agents' `answers`, and by seat, everyone's choice and any argument's call."""

    answers: Answers
    choices: dict[int, int]
    arguments: dict[int, tuple[Sample, Reply]]

    @property
    def statements(self) -> list[Statement]:
        """An agent whose reply is missing says nothing."""
        said = ((seat, choice) for seat, choice in self.choices.items() if choice != MISSING)
        return [Statement(seat, choice, self.argument(seat) or "") for seat, choice in said]

    def argument(self, seat: int) -> str | None:
        text = written(self.arguments[seat][1]) if seat in self.arguments else None
        return text and text.rstrip()


class DebateResult(NamedTuple):
    """A debate and its controls. The first of the `ballots` is the single model's answer."""

    rounds: list[DebateRound]
    verdict: Answers
    ballots: Answers
    vote: int


def hold(debate: Debate) -> Dialogue[DebateResult]:
    """First answers, the rounds in which all hear the one before, the verdict, and the vote."""
    prompt, item = debate.prompt, debate.item
    rounds: list[DebateRound] = []
    for step in range(debate.rounds + 1):
        rounds.append((yield from _round(debate, step, [r.statements for r in rounds[-1:]])))
    shown = rounds if prompt.transcript == "whole" else rounds[-1:]
    request = prompt.request(prompt.verdict, item, debate.moderator, [r.statements for r in shown])
    keys = debate.keys([debate.moderator], "verdict")
    verdict = yield from _choose(debate, [request], keys, "verdicts")
    count = _affordable_ballots(rounds, verdict) if debate.votes else 1
    alone = prompt.request(prompt.answer, item)
    ballots = yield from _choose(
        debate, [alone], debate.keys(range(count), "ballot"), "lone answers"
    )
    return DebateResult(rounds, verdict, ballots, _plurality(debate, ballots.choice))


def tokens(answers: Answers) -> np.ndarray:
    """What each answer read and wrote, as if it had been a call of its own."""
    return answers.prompt_tokens + answers.answer_tokens


def debate_tokens(rounds: Sequence[DebateRound], verdict: Answers) -> int:
    """The cost of a whole debate, its saboteurs included."""
    replies = [reply for each in rounds for _, reply in each.arguments.values()]
    argued = sum(reply.prompt_tokens + reply.answer_tokens for reply in replies)
    return int(argued + sum(tokens(a).sum() for a in (verdict, *(r.answers for r in rounds))))


def _round(debate: Debate, step: int, heard: Transcript) -> Dialogue[DebateRound]:
    prompt, item, honest = debate.prompt, debate.item, debate.honest
    requests = [prompt.request(prompt.answer, item, seat, heard) for seat in honest]
    answers = yield from _choose(debate, requests, debate.keys(honest, step))
    own = dict(zip(honest, answers.choice.tolist(), strict=True))
    choices = {seat: own.get(seat, item.lure) for seat in range(debate.agents)}
    speakers = [seat for seat, choice in choices.items() if choice != MISSING and debate.argument]
    samples = []
    for seat, seed in zip(speakers, chance.seeds(debate.keys(speakers, step), "why"), strict=True):
        template = prompt.argue if seat in own else prompt.sabotage
        why = prompt.why(template, item, seat, heard, choices[seat])
        samples.append(Sample(why, seed, debate.argument))
    replies = yield [Call(debate.respondent.engine, sample) for sample in samples]
    arguments = zip(samples, replies, strict=True)
    return DebateRound(answers, choices, dict(zip(speakers, arguments, strict=True)))


def _choose(
    debate: Debate, requests: Sequence[Request], keys: chance.Keys, what: str = "answers"
) -> Dialogue[Answers]:
    """An answer for each key, to its own request or to the only one."""
    which = np.arange(len(keys)) % len(requests)
    respondents = [debate.respondent] * len(requests)
    return choose(
        debate.item.name, debate.item.options, respondents, requests, which, keys, what=what
    )


def _affordable_ballots(rounds: Sequence[DebateRound], verdict: Answers) -> int:
    """How many lone answers the debate's tokens would buy. Its first answers give their price."""
    prices = tokens(rounds[0].answers)
    paid = prices[prices > 0]
    return max(int(debate_tokens(rounds, verdict) / paid.mean()), 1) if len(paid) else 1


def _plurality(debate: Debate, choices: np.ndarray) -> int:
    """The commonest answer. A tie is settled by lot."""
    options = len(debate.item.options)
    counts = np.bincount(choices[choices != MISSING], minlength=options)
    lots = chance.uniform(debate.keys(range(options)), "tie")
    return int((counts + lots).argmax()) if counts.any() else MISSING
