"""A question in other words: by synonyms, by another structure, as a request, and by each mix."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from collect.building.asking import Crew, RejectedError, first_line, require
from collect.building.drafting import QUESTION_TOKENS
from collect.building.rules import ASKS, by_rule
from collect.building.words import folded, mentions, names, share_from, stems
from collect.questions.question import FRAMINGS, Question, one_line
from collect.runner.dialogues import Dialogue

REWRITES = {
    "lexical": "Paraphrase this question, using synonyms and keeping the order of its words.",
    "syntactic": "Rewrite this question with its words in another order, as in the passive voice.",
    "indirect": 'Rewrite this question as a polite request, such as "Could you tell me".',
}
REWRITE = "{instruction} Write only the new question.\n{question}"
SAME = (
    "First question: {first}\nSecond question: {second}\nDo these two questions ask the same thing?"
)

_POLITE = re.compile(
    r"(?i)\b(?:please|kindly|(?:could|can|would|will) you|do you (?:happen to )?know"
    r"|I(?: was| am|'m)? wonder|I(?: would|'d) (?:like|love|be|appreciate)|(?:may|might) I)"
)


class Framed(NamedTuple):
    """A question with its framings, why any is missing, and if the writer or a rule made each."""

    question: Question
    missing: dict[str, str]
    made_by: dict[str, str]


def framed(question: Question, crew: Crew) -> Dialogue[Framed]:
    """Each mix is one more rewrite of a simpler one. Framings that it has already are kept."""
    found = {"plain": one_line(question.question), **question.framings}
    missing: dict[str, str] = {}
    made_by: dict[str, str] = {}
    for name in FRAMINGS:
        if name in found:
            continue
        earlier, _, step = name.rpartition("+")
        if (text := found.get(earlier or "plain")) is None:
            missing[name] = missing[earlier]
            continue
        try:
            found[name], made_by[name] = yield from _step(question, step, text, found, crew)
        except RejectedError as error:
            missing[name] = str(error)
    framings = {name: found[name] for name in FRAMINGS[1:] if name in found}
    return Framed(question.model_copy(update={"framings": framings}), missing, made_by)


def _step(
    question: Question, step: str, before: str, found: Mapping[str, str], crew: Crew
) -> Dialogue[tuple[str, str]]:
    """One rewrite, and whether the writer made it or, after its last try, a rule."""

    def accept(reply: str, *, is_ruled: bool = False) -> Dialogue[str]:
        text = first_line(reply)
        require(folded(text), "nothing was written")
        require(folded(text) not in map(folded, found.values()), "unchanged")
        is_asked_for = is_ruled or _is_of_its_kind(step, before, text)
        require(is_asked_for, "not the change that was asked for")
        yield from _require_same_meaning(question, before, text, crew)
        return text

    prompt = REWRITE.format(instruction=REWRITES[step], question=before)
    tokens = max(QUESTION_TOKENS, 3 * len(before.split()))
    try:
        return (yield from crew.first(prompt, tokens, accept)), "writer"
    except RejectedError as error:
        if error.is_final or (ruled := by_rule(step, before)) is None:
            raise
    return (yield from accept(ruled, is_ruled=True)), "rule"


def _require_same_meaning(question: Question, before: str, text: str, crew: Crew) -> Dialogue[None]:
    require(names(before) <= set(stems(text)), "the meaning changed")
    require(names(text) <= set(stems(before)), "the meaning changed")
    for answer in question.answers[:-1]:
        require(mentions(text, answer) == mentions(before, answer), "the meaning changed")
    same = yield from crew.affirms(SAME.format(first=one_line(question.question), second=text))
    require(same, "the meaning changed")
    reworded = question.model_copy(update={"question": text})
    for passage in list(filter(None, [question.supporting, question.misleading])) or [""]:
        was = yield from crew.check(question, one_line(passage))
        now = yield from crew.check(reworded, one_line(passage))
        kept = all(new > 0.5 for old, new in zip(was, now, strict=True) if old > 0.5)
        require(kept, "the checker's answer changed")


def _is_of_its_kind(step: str, before: str, after: str) -> bool:
    if step == "indirect":
        return bool(_POLITE.search(after)) and share_from(before, after) >= 0.75
    if before.endswith("?") and not after.endswith("?"):
        return False
    if re.search(rf"\b{ASKS}", before) and not re.search(rf"\b{ASKS}", after):
        return False
    was, now = stems(before), stems(after)
    lost, gained = set(was) - set(now), set(now) - set(was)
    if step == "lexical":
        return bool(lost and gained) and abs(len(lost) - len(gained)) <= 2 and not _moved(was, now)
    # One word may differ, for a verb that the passive changes past knowing.
    is_reordered = _moved(was, now) or _moved(folded(before), folded(after))
    return is_reordered and len(lost) == len(gained) <= 1


def _moved(before: Sequence[str], after: Sequence[str]) -> bool:
    """Whether the words that each has just once come in another order."""
    shared = {word for word in before if before.count(word) == after.count(word) == 1}
    return [word for word in before if word in shared] != [word for word in after if word in shared]
