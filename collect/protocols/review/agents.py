"""What one agent does with one field: extract it, verify another's, or reconsider its own."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from collect.engines.base import Reply, Request, Sample, storable
from collect.protocols.choices import chances_of, scored
from collect.protocols.review import prompts
from collect.protocols.review.pieces import Option
from collect.protocols.review.prompts import Trial
from collect.questions.question import DONT_KNOW
from collect.runner import chance
from collect.runner.dialogues import Call, Dialogue, Expected
from meanfield.data.replies import chosen, without_thoughts
from meanfield.data.reviews.evidence import numbers_in, plain
from meanfield.data.reviews.records import (
    ARMS,
    Entry,
    Exchange,
    Finding,
    Record,
    Role,
    impossible,
    usable_values,
)

Result = TypeVar("Result")

_JSON = 'a JSON object with "value", "quotation" and "confidence"'
_NUMBER = f'a number, or "{DONT_KNOW}"'


@dataclass
class Agents:
    """One seed's agents. A draw depends on who makes it and what for, but never on the design.

    Attributes:
        model: Their model's name.
        engine: The key of their engine.
        written: Whether they write JSON, rather than choose among the text's numbers.
        mends: As `Conventions.mend_records`.
        exchanges: All that they have been asked.
    """

    model: str
    engine: str
    seed: int
    written: bool
    reply_tokens: int
    mends: bool
    exchanges: dict[Request | Sample, Exchange] = field(default_factory=dict)

    def extract(self, owner: int, trial: Trial, name: str) -> Dialogue[Entry]:
        return (yield from self._read(trial, name, Entry(), (), (owner, "extract"))) or Entry()

    def made_possible(self, owner: int, trial: Trial, record: Record) -> Dialogue[Record]:
        """The owner reads an impossible arm once more, and is told what is wrong with it."""
        values = usable_values(record, trial.document)
        for arm in ARMS if self.mends else ():
            if why := impossible(values, arm):
                names, told = [n for n in record if n.startswith(arm)], [prompts.sent_back(why)]
                again = [self._read(trial, n, Entry(), told, (owner, "again")) for n in names]
                entries = zip(names, (yield from at_once(again)), strict=True)
                record = record | {name: entry or record[name] for name, entry in entries}
        return record

    def verify(
        self, trial: Trial, name: str, entry: Entry, alerts: Sequence[Finding], *who: object
    ) -> Dialogue[Finding]:
        """A reviewer's verdict on `entry`. `who` names the reviewer and the occasion."""
        others = sorted({alert.value for alert in alerts if alert.value is not None})
        own = yield from self._read(trial, name, entry, [*map(prompts.alert, others)], who)
        if own is None or trial.usable(own, name) != own.value:
            return Finding(verdict="void")
        if own.value == entry.value == trial.usable(entry, name):
            return Finding(**dict(own), verdict="agree")
        role: Role = "SCHEMA" if entry.value is None else "STAT"
        if own.value is None or trial.usable(entry, name) != entry.value:
            role = "EVIDENCE"
        return Finding(**dict(own), verdict="dispute", role=role)

    def reconsider(
        self, trial: Trial, name: str, entry: Entry, objections: Sequence[Finding], *who: object
    ) -> Dialogue[Entry]:
        """The owner's choice among its own value, those proposed, and leaving the field blank."""
        own = trial.usable(entry, name)
        said = Counter((each.value, each.role, each.confidence) for each in objections)
        notes = [] if own is None else [prompts.own_answer(own)]
        notes += sorted(prompts.objection(v, n, role, c) for (v, role, c), n in said.items())
        if not (options := _options(trial, name, [entry, *objections])):
            return Entry()
        new = yield from self._choose(trial, name, options, notes, who)
        return entry if new is None or (own is not None and new.value == own) else new

    def asked(self, prompt: str, options: Sequence[Option], seed: int = 0) -> Request | Sample:
        if self.written:
            return Sample(prompt, seed, self.reply_tokens)
        return Request(prompt, (*(option.text for option in options), DONT_KNOW))

    def _read(
        self, trial: Trial, name: str, claimed: Entry, notes: Sequence[str], who: Sequence[object]
    ) -> Dialogue[Entry | None]:
        """Answer from each retrieved piece, and then choose among those answers if they differ.

        A small model finds some number in any piece, and only a comparison tells which to trust.
        The claim is shown wherever its number is. None if no value was found and a reply was lost.
        """

        def told(options: Sequence[Option]) -> list[str]:
            return [
                *(prompts.claim(o.value) for o in options if o.value == claimed.value),
                *notes,
            ]

        asking = [
            self._ask(trial, name, text, options, told(options), (*who, place))
            for place, text, options in trial.items[name].passages
        ]
        answers = [answer for answer in (yield from at_once(asking)) if answer is not None]
        if len(answers) < len(asking) and all(answer.value is None for answer in answers):
            return None
        answers.sort(key=lambda e: (e.value is None, -_sure(e)))
        answers.sort(key=lambda e: trial.usable(e, name) is None)
        if len(rivals := _options(trial, name, answers)) > 1:
            return (yield from self._choose(trial, name, rivals, told(rivals), (*who, "choose")))
        return answers[0] if answers else Entry()

    def _choose(
        self,
        trial: Trial,
        name: str,
        options: Sequence[Option],
        notes: Sequence[str],
        who: Sequence[object],
    ) -> Dialogue[Entry | None]:
        """One of `options` or a blank, from their quotations alone. None for any other reply."""
        text = " … ".join(dict.fromkeys(option.quotation for option in options))
        answer = yield from self._ask(trial, name, text, options, notes, who)
        if answer is None or answer.value is None:
            return answer
        quoted = (option.quotation for option in options if option.value == answer.value)
        return next((answer.model_copy(update={"quotation": words}) for words in quoted), None)

    def _ask(
        self,
        trial: Trial,
        name: str,
        text: str,
        options: Sequence[Option],
        notes: Sequence[str],
        who: Sequence[Any],
    ) -> Dialogue[Entry | None]:
        key = chance.named("review", self.seed, trial.name, name, *who)
        prompt = prompts.prompt(trial.items[name].question, text, notes, written=self.written)
        (seed,) = chance.seeds(key, "reply")
        asked = self.asked(prompt, options, seed)
        if isinstance(asked, Sample):
            examples = [prompts.as_reply(option) for option in options]
            entry = yield from self._write(asked, _JSON, prompts.entry_in, examples)
            return _quoted(entry, trial, name, text, options) if entry and self.mends else entry
        (scores,) = yield [Call(self.engine, asked, scored("replies"))]
        logs = zip(asked.answers, scores.log_probabilities, strict=False)
        said = {text: float(log) if math.isfinite(log) else None for text, log in logs}
        self.exchanges[asked] = Exchange(prompt=prompt, reply=said, status=scores.status)
        if scores.status != "answered":
            return None
        if chances := chances_of(scores, self.model, trial.items[name].question):
            return _drawn(chances, options, chance.uniform(key, "answer")[0])
        sample = Sample(prompt, seed, self.reply_tokens)
        return (
            yield from self._write(sample, _NUMBER, partial(_number_in, options), asked.answers)
        )

    def _write(
        self,
        sample: Sample,
        form: str,
        read: Callable[[str], Entry | None],
        examples: Sequence[str],
    ) -> Dialogue[Entry | None]:
        def outcome(reply: Reply) -> tuple[Entry | None, str]:
            if reply.status != "answered":
                return None, reply.status
            entry = read(reply.text)
            return entry, "unparseable" if entry is None else "answered"

        expected = Expected("replies", form, lambda reply: outcome(reply)[1], examples)
        (reply,) = yield [Call(self.engine, sample, expected)]
        entry, status = outcome(reply)
        said = storable(reply.text)
        self.exchanges[sample] = Exchange(prompt=sample.prompt, reply=said, status=status)
        return entry


def at_once(dialogues: Sequence[Dialogue[Result]]) -> Dialogue[list[Result]]:
    """Several dialogues as one, so that their calls share a batch."""
    results: dict[int, Result] = {}
    waiting: dict[int, Any] = dict.fromkeys(range(len(dialogues)))
    while waiting:
        wanted = {}
        for index, heard in waiting.items():
            try:
                wanted[index] = dialogues[index].send(heard)
            except StopIteration as end:
                results[index] = end.value
        replies = iter((yield [c for calls in wanted.values() for c in calls]) if wanted else ())
        waiting = {index: [next(replies) for _ in calls] for index, calls in wanted.items()}
    return [results[index] for index in range(len(dialogues))]


def _quoted(entry: Entry, trial: Trial, name: str, text: str, options: Sequence[Option]) -> Entry:
    """Small models read a number well, and quote nothing or the title. Invented words stay void."""
    if trial.usable(entry, name) is None and plain(entry.quotation or "") in text:
        for option in options:
            if option.value == entry.value:
                return entry.model_copy(update={"quotation": option.quotation})
    return entry


def _sure(entry: Entry) -> float:
    return entry.confidence or 0.0


def _options(trial: Trial, name: str, entries: Sequence[Entry]) -> list[Option]:
    """Each value whose pointer counts, in rising order, with the first quotation given for it."""
    found: dict[float, Option] = {}
    for entry in entries:
        if (value := trial.usable(entry, name)) is not None:
            quotation = plain(entry.quotation or "")
            # The answer is spelt as in the text, since that is how a model gives it.
            spelt = (number.text for number in numbers_in(quotation) if number.value == value)
            found.setdefault(value, Option(value, next(spelt, prompts.shown(value)), quotation))
    return sorted(found.values())


def _drawn(chances: Sequence[float], options: Sequence[Option], uniform: float) -> Entry:
    """An answer drawn by the model's probabilities. Its own probability is its confidence."""
    choice = int((np.cumsum(chances)[:-1] <= uniform).sum())
    if choice == len(options):
        return Entry()
    value, _, quotation = options[choice]
    return Entry(value=_tidy(value), quotation=quotation, confidence=round(chances[choice], 3))


def _number_in(options: Sequence[Option], reply: str) -> Entry | None:
    """A sampled reply's number. One that is not among the options has no pointer."""
    choice = chosen(reply, texts := (*(option.text for option in options), DONT_KNOW), texts)
    if choice == len(options):
        return Entry()
    if choice is not None:
        return Entry(value=_tidy(options[choice].value), quotation=options[choice].quotation)
    values = {number.value for number in numbers_in(without_thoughts(reply))}
    return Entry(value=_tidy(values.pop())) if len(values) == 1 else None


def _tidy(value: float) -> float:
    return value if value % 1 else int(value)
