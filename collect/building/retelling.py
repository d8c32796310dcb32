"""An event in five styles: the article itself, and four retellings of it."""

from collections.abc import Sequence
from random import Random
from typing import Any

from collect.building.asking import Crew, RejectedError, require
from collect.building.drafting import by_state
from collect.building.excerpts import FEWEST_WORDS
from collect.building.words import folded, mentions, share_from
from collect.questions.question import Label, Question, Retelling, one_line
from collect.runner.dialogues import Dialogue

STYLES = {
    "journalist": "an independent journalist's report",
    "post": "a short post on social media",
    "newsletter": "a paragraph of a newsletter",
    "forum": "a thread on a forum",
}
RETELL = "{text}\n\nSummarize this article as {style}, in at most {words} words. Keep its facts."
MENTION = ' Mention "{answer}".'

# With the article, two styles in five are true: about the paper's 35% of agents.
_PLAN: tuple[Label, ...] = ("supporting", "misleading", "misleading", "incomplete")
_GROUNDED = 0.4

_Checked = tuple[Retelling, list[float]]


def retelling_tokens(text: str) -> int:
    return 2 * len(text.split()) + 32


def retold(question: Question, crew: Crew) -> Dialogue[tuple[Question, dict[str, str]]]:
    """The question with its retellings, and why any style has none.

    Which style tells the truth, the falsehood or neither is drawn for each event, so that a style
    is no clue to a label.
    """
    plan = Random(f"{crew.key} {question.supporting}").sample(_PLAN, len(_PLAN))
    found = [Retelling(style="article", label="supporting", text=question.supporting)]
    provenance: dict[str, Any] = question.provenance
    checks, missing = dict(provenance["checks"]), {}
    checks["article"] = checks["supporting"]
    passages: dict[str, str] = {"supporting": question.supporting}
    for style, planned in zip(STYLES, plan, strict=True):
        try:
            one, chances = yield from _retelling(question, style, planned, found, crew)
        except RejectedError as error:
            missing[style] = str(error)
            continue
        found.append(one)
        checks[style] = by_state(question, chances)
        # The article stays the supporting passage. The others become the first so labelled.
        if one.label not in passages:
            passages[one.label], checks[one.label] = one.text, checks[style]
    made = {"retellings": found, "provenance": provenance | {"checks": checks}}
    return question.model_copy(update=passages | made), missing


def _retelling(
    question: Question, style: str, planned: Label, earlier: Sequence[Retelling], crew: Crew
) -> Dialogue[_Checked]:
    """One with the planned label or, if all of them lose the answer, an incomplete one."""
    source, length = getattr(question, planned), len(question.supporting.split())
    prompt = RETELL.format(text=source, style=STYLES[style], words=length)
    answer = {"supporting": question.truth, "misleading": question.falsehood}.get(planned)
    prompt += MENTION.format(answer=answer) if answer else ""
    spare: list[_Checked] = []

    def accept(reply: str) -> Dialogue[_Checked]:
        text = one_line(reply)
        require(len(folded(text)) >= FEWEST_WORDS, "too short")
        originals = (source, *(one.text for one in earlier))
        require(not any(mentions(other, text) for other in originals), "unchanged")
        require(share_from(text, source) >= _GROUNDED, "not about the event")
        chances = yield from crew.check(question, text)
        label = _label(question, text, planned, chances)
        spare.append((Retelling(style=style, label=label, text=text), chances))
        require(label == planned, "the answer was lost")
        return spare[-1]

    try:
        return (yield from crew.first(prompt, retelling_tokens(question.supporting), accept))
    except RejectedError as error:
        if error.is_final or not spare:
            raise
    return spare[0]


def _label(question: Question, text: str, planned: Label, chances: Sequence[float]) -> Label:
    """What a text does to the checker."""
    truth, falsehood, _ = chances
    has_truth, has_falsehood = (mentions(text, answer) for answer in question.answers[:2])
    if planned == "supporting" and truth > 0.5 and not has_falsehood:
        return planned
    if planned == "misleading" and falsehood > 0.5 and not has_truth:
        return planned
    require(truth <= 0.5 and not (has_truth or has_falsehood), "no label fits")
    return "incomplete"
