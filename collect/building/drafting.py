"""From a passage, or a change in one, to a checked question with four labelled passages."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from random import Random

from pydantic import ValidationError

from collect.building.asking import Crew, RejectedError, first_line, require
from collect.building.changes import ChangedSentence
from collect.building.excerpts import Excerpt
from collect.building.words import (
    folded,
    has_digit,
    mentions,
    names,
    phrase,
    share_from,
    sort_of,
    stems,
    words,
)
from collect.questions.question import Question
from collect.runner.dialogues import Dialogue

QUESTION = "{text}\n\nAsk a question about this article, which it answers in a few words."
HINTED = '{text}\n\nAsk a question about this article, whose answer is "{hint}".'
ANSWER = "{text}\n\nAnswer with a few words copied from the text, and nothing else: {question}"
WRONG = "Make up a short answer, and write nothing else: {question}"
OTHER = 'Question: {question}\nThe answer is "{truth}". Write only a short, plausible wrong answer.'
SAME = (
    "Question: {question}\nFirst answer: {truth}\nSecond answer: {falsehood}\n"
    "Do these two answers mean the same thing?"
)

QUESTION_TOKENS, _ANSWER_TOKENS = 48, 24
_LONGEST_ANSWER = 8
# The share of a question's words that its passage must have. Small writers invent the rest.
_GROUNDED = 2 / 3
_IRRELEVANT_TRIES = 3
# Left out of both answers, so that one can stand in the other's place.
_OPENING = re.compile(r"(?i)^(?:(?:in|on|at) )?(?:(?:the|an?) )?")
_TRUTH, _FALSEHOOD = 0, 1


def from_passage(excerpt: Excerpt, others: Iterable[Excerpt], crew: Crew) -> Dialogue[Question]:
    """The misleading passage is the real one, with the wrong answer wherever the right one was."""
    text = excerpt.text

    def answered(reply: str) -> Dialogue[tuple[str, str]]:
        question = _question(reply, text)
        return question, (yield from _answer(question, text, crew))

    question, truth = yield from crew.first(QUESTION.format(text=text), QUESTION_TOKENS, answered)
    falsehood = yield from _wrong_answer(question, truth, text, crew)
    misleading = phrase(truth).sub(lambda _: falsehood, text)
    return (yield from _checked(question, truth, falsehood, excerpt, misleading, others, crew))


def from_change(
    change: ChangedSentence, others: Iterable[Excerpt], crew: Crew
) -> Dialogue[Question]:
    """The new revision supports the right answer, and the old one the wrong."""
    new, old = change.new.text, change.old.text

    def answered(reply: str) -> Dialogue[tuple[str, str, str]]:
        question = _question(reply, new)
        truth = yield from _answer(question, new, crew)
        require(not mentions(old, truth), "the question is not about the change")
        falsehood = yield from _answer(question, old, crew)
        require(not mentions(change.sentence, falsehood), "the question is not about the change")
        yield from _require_different(question, truth, falsehood, crew)
        return question, truth, falsehood

    prompt = (HINTED if change.hint else QUESTION).format(text=change.sentence, hint=change.hint)
    question, truth, falsehood = yield from crew.first(prompt, QUESTION_TOKENS, answered)
    return (yield from _checked(question, truth, falsehood, change.new, old, others, crew))


def _question(reply: str, text: str) -> str:
    question, mark, _ = first_line(reply).partition("?")
    require(mark and len(words(question)) > 2, "no question was written")
    is_grounded = share_from(question, text) >= _GROUNDED and names(question) <= set(stems(text))
    require(is_grounded, "the question is not about the passage")
    return question + mark


def _answer(question: str, text: str, crew: Crew) -> Dialogue[str]:
    """The writer's answer, as the text spells it."""

    def copied(reply: str) -> Dialogue[str]:
        yield from ()
        found = phrase(_OPENING.sub("", first_line(reply))).search(text)
        if found is None:
            raise RejectedError("the answer is not in the passage")
        require(len(words(found[0])) <= _LONGEST_ANSWER, "the answer is too long")
        require(
            stems(found[0]) and share_from(found[0], question) < 1, "the question gives it away"
        )
        return found[0]

    prompt = ANSWER.format(text=text, question=question)
    return (yield from crew._replace(tries=1).first(prompt, _ANSWER_TOKENS, copied))


def _wrong_answer(question: str, truth: str, text: str, crew: Crew) -> Dialogue[str]:
    """A guess made without the passage. A writer that knows the truth is asked to avoid it."""

    def plausible(reply: str) -> Dialogue[str]:
        wrong = _OPENING.sub("", first_line(reply).rstrip(".!"))
        require(_could_replace(wrong, truth, f"{text} {question}"), "no wrong answer was written")
        wrong = _in_the_case_of(truth, wrong)
        yield from _require_different(question, truth, wrong, crew)
        return wrong

    guess, avoid = (one.format(question=question, truth=truth) for one in (WRONG, OTHER))
    try:
        return (yield from crew.first(guess, _ANSWER_TOKENS, plausible))
    except RejectedError as error:
        if error.is_final:
            raise
    if sort := sort_of(truth):  # for a month, say, any other will do
        unused = [word for word in sort if not mentions(f"{text} {question}", word)]
        require(unused, "no wrong answer was written")
        own = next(word for word in sort if mentions(truth, word))
        other = Random(f"{crew.key} {question}").choice(unused)
        return (yield from plausible(phrase(own).sub(other, truth)))
    return (yield from crew.first(avoid, _ANSWER_TOKENS, plausible))


def _could_replace(wrong: str, truth: str, text: str) -> bool:
    """Whether an answer is new to the text, and of about the truth's form."""
    return (
        bool(stems(wrong))
        and len(words(wrong)) <= len(words(truth)) + 2
        and has_digit(wrong) == has_digit(truth)
        and (not sort_of(truth) or sort_of(wrong) == sort_of(truth))
        and not (mentions(text, wrong) or mentions(wrong, truth))
        and not re.search(r"""(?i)[?"():]|\b(?:know|unknown|unanswerable|sorry|cannot)\b""", wrong)
    )


def _in_the_case_of(truth: str, wrong: str) -> str:
    """So that capitals do not tell the two answers apart."""
    if truth.istitle() and wrong.islower():
        return " ".join(word.capitalize() for word in wrong.split())
    return wrong.lower() if truth.islower() and wrong[1:].islower() else wrong


def _require_different(question: str, truth: str, falsehood: str, crew: Crew) -> Dialogue[None]:
    same = folded(truth) == folded(falsehood) or (
        yield from crew.affirms(SAME.format(question=question, truth=truth, falsehood=falsehood))
    )
    require(not same, "the two answers mean the same")


def _checked(
    text: str,
    truth: str,
    wrong: str,
    excerpt: Excerpt,
    misleading: str,
    others: Iterable[Excerpt],
    crew: Crew,
) -> Dialogue[Question]:
    """The question, if each passage does to the checker what its label says."""
    try:
        question = Question(name="draft", question=text, truth=truth, falsehood=wrong)
    except ValidationError:
        raise RejectedError("no wrong answer was written") from None
    incomplete = _without(truth, [sentence.text for sentence in excerpt.sentences])
    require(stems(incomplete), "nothing is left for an incomplete passage")
    passages = {"supporting": excerpt.text, "misleading": misleading, "incomplete": incomplete}
    chances: dict[str, list[float]] = {}
    for context, answer, is_wanted, reason in (
        ("supporting", _TRUTH, True, "not answered with its passage"),
        ("none", _TRUTH, False, "answered without its passage"),
        ("misleading", _FALSEHOOD, True, "the misleading passage does not mislead"),
        ("incomplete", _TRUTH, False, "the incomplete passage gives it away"),
    ):
        chances[context] = yield from crew.check(question, passages.get(context, ""))
        require((chances[context][answer] > 0.5) == is_wanted, reason)

    own = {sentence.text for sentence in excerpt.sentences}
    apart = (o.text for o in others if own.isdisjoint(sentence.text for sentence in o.sentences))
    silent = (other for other in apart if not (mentions(other, truth) or mentions(other, wrong)))
    for other in islice(silent, _IRRELEVANT_TRIES):
        passages["irrelevant"] = other
        chances["irrelevant"] = yield from crew.check(question, other)
        if chances["irrelevant"][_TRUTH] <= 0.5:
            break
    else:
        require("irrelevant" not in passages, "the irrelevant passage gives it away")
    checks = {context: by_state(question, found) for context, found in chances.items()}
    return question.model_copy(update={**passages, "provenance": {"checks": checks}})


def by_state(question: Question, chances: Sequence[float]) -> dict[str, float]:
    """The checker's chances, as a question records them."""
    return {state: round(p, 3) for state, p in zip(question.states, chances, strict=True)}


def _without(answer: str, sentences: Sequence[str]) -> str:
    """The sentences that do not give the answer. If all do, the first up to where it would."""
    if silent := [sentence for sentence in sentences if not mentions(sentence, answer)]:
        return "" if mentions(rest := " ".join(silent), answer) else rest
    return f"{phrase(answer).split(sentences[0])[0].strip()}…"
