"""The small things that a build asks of its writer and its checker, each as a dialogue."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from collect.engines.base import Sample, storable
from collect.protocols.choices import MISSING
from collect.protocols.network.answering import PromptedRespondent, answer, both_ways
from collect.protocols.network.prompts import View
from collect.questions.question import Question, one_line
from collect.runner import chance
from collect.runner.dialogues import Call, Dialogue, Expected, Result
from meanfield.data.replies import without_thoughts

FAILED = "a call failed"
_UNUSABLE = {"failed": FAILED, "too long": "too long for a model"}
_WRITTEN = Expected("texts", "a text that comes to its end")
_YES_OR_NO = {"texts": "{question}", "letters": "{question}\n{options}\nReply with one letter."}
# A checker that gives no probabilities is asked this often.
_REPLIES = 4
_PREAMBLE = re.compile(r"\A[^\n]{0,100}:[ *]*\n")
_LABEL = re.compile(r"(?i)^(?:\d\. |- |(?:\w+ ){0,2}(?:question|answer|request)(?: is)?: *|Q: *)")
_QUOTED = re.compile(r"""^["“']([^"“”]*)["”']\.?$""")


class RejectedError(Exception):
    """What was written will not do. The message is the reason under which it is counted."""

    @property
    def is_final(self) -> bool:
        """Whether trying something else would hide that a reply is missing."""
        return str(self) == FAILED


class Crew(NamedTuple):
    """The writer's engine and the checker. `seed` and `attempt` fix all their replies.

    `tries` is the most replies to draw for one text.
    """

    writer: str
    checker: PromptedRespondent
    tries: int
    seed: int
    attempt: int = 0

    @property
    def key(self) -> tuple[int, int]:
        return self.seed, self.attempt

    def first(
        self, prompt: str, tokens: int, accept: Callable[[str], Dialogue[Result]]
    ) -> Dialogue[Result]:
        """What `accept` makes of the writer's first reply that it does not reject.

        A good writer is paid for one reply. A poor one gives more at each turn, since replies to
        one prompt are cheaper together.
        """
        reason, seen, done = "nothing was written", {""}, 0
        while done < self.tries:
            turn = range(done, min(3 * done + 1, self.tries))
            samples = (Sample(prompt, self._seed(prompt, i), tokens) for i in turn)
            replies = yield [Call(self.writer, sample, _WRITTEN) for sample in samples]
            done = turn.stop
            for reply in replies:
                if reply.status in _UNUSABLE:
                    raise RejectedError(_UNUSABLE[reply.status])
                if reply.status != "answered" or (text := _bare(reply.text)) in seen:
                    continue
                seen.add(text)
                try:
                    return (yield from accept(text))
                except RejectedError as error:
                    if error.is_final:
                        raise
                    reason = str(error)
        raise RejectedError(reason)

    def check(self, question: Question, passage: str) -> Dialogue[list[float]]:
        """The checker's chance of each answer, if it reads `passage` as a study's agent would."""
        cases, turns = both_ways(self.checker, question, View(passage)), np.arange(_REPLIES)
        keys = chance.fold(chance.named("build", self.seed, question.question, passage), turns)
        answers = yield from answer(question, cases, turns % len(cases), keys)
        lost = answers.status[answers.choice == MISSING]
        require("failed" not in lost, FAILED)
        if 2 * len(lost) >= _REPLIES:
            raise RejectedError(_UNUSABLE.get(lost[0], "the checker gave no answer"))
        return np.nanmean(answers.weights, axis=0).tolist()

    def affirms(self, text: str) -> Dialogue[bool]:
        """Whether the checker says yes."""
        usual = self.checker.prompt
        prompt = usual.model_copy(update={"template": _YES_OR_NO[usual.answers]})
        crew = self._replace(checker=replace(self.checker, prompt=prompt))
        question = Question(name="check", question=text, truth="yes", falsehood="no")
        yes, *_ = yield from crew.check(question, "")
        return yes > 0.5

    def _seed(self, prompt: str, number: int) -> int:
        digest = hashlib.sha256(json.dumps([self.key, prompt, number]).encode()).digest()
        return int.from_bytes(digest[:8]) >> 1


def require(condition: object, reason: str) -> None:
    if not condition:
        raise RejectedError(reason)


def first_line(text: str) -> str:
    """A reply that should be one line, without a label or quotes."""
    line = _LABEL.sub("", one_line(text.splitlines()[0]))
    return _QUOTED.sub(r"\1", line).strip()


def _bare(text: str) -> str:
    """A reply without private reasoning, bold type, or an opening such as "Here it is:"."""
    text = without_thoughts(storable(text)).replace("**", "").strip()
    return _PREAMBLE.sub("", text).strip()
