"""The answer that a reply commits to. If that is unclear, there is none.

The last outright statement decides. Failing one, an answer that stands alone does, and failing
that, the reply's conclusion. Nothing after it may take it back.
"""

import re
from functools import lru_cache
from typing import NamedTuple, Protocol

from meanfield.data.replies import statements as english
from meanfield.data.replies.marks import (
    DONT_KNOW,
    MARK,
    VALUE,
    WORDS,
    Marks,
    Mention,
    pattern,
    plain,
    tidied,
)
from meanfield.data.replies.reports import own_words, spoken

_UNSURE = pattern(r"(?:I )?(?:do not|don'?t) know|idk|(?:I am |I'm )?(?:not sure|unsure)")
_CANNOT_SAY = pattern(
    r"\b(?:I (?:do not|don'?t) know(?! why| what you)(?: the answer)?"
    r"|(?:cannot|can't) be (?:determined|answered)|(?:not enough|insufficient) information)\b"
)
# A model that is not tuned to chat may go on to invent another question.
_NEXT_QUESTION = pattern(r"\n(?=question:)")
_CLAUSE_END = pattern(r"[,:;]|\b(?:but|so|therefore|thus|hence|and(?= the\b))\b")
_SENTENCE_START = re.compile(r"(?s).*(?:[.!?]\s|\n)")
_NEAR = 300


class Form(Protocol):
    """What an answer to a question looks like."""

    def __hash__(self) -> int: ...

    def marked(self, text: str, marks: Marks) -> str:
        """A plain text, with each mention of an answer replaced by its character."""


class _Claim(NamedTuple):
    """The answers that a reply puts forward at one place, and where that ends."""

    answers: set[str | None]
    end: int


class _Span(NamedTuple):
    text: str
    start: int
    end: int


# Short replies recur, agent after agent.
@lru_cache(maxsize=4096)
def answer_in(reply: str, form: Form) -> str | None:
    """The one answer that a reply clearly gives, `DONT_KNOW` if it says so, or else None.

    Private reasoning, and what others are said to think, are passed over.
    """
    text = plain(spoken(reply))
    first, *invented = _NEXT_QUESTION.split(text, maxsplit=1)
    return _answer(first, form) or (_answer(text, form) if invented else None)


def is_unsure(text: str) -> bool:
    """Whether a text says "I don't know", and no more."""
    return bool(_UNSURE.fullmatch(text.rstrip(".!")))


def _answer(text: str, form: Form) -> str | None:
    marks = Marks()
    marked = form.marked(text, marks)
    if is_unsure(text) and not re.search(WORDS, marked):
        return DONT_KNOW
    marked = _CANNOT_SAY.sub(marks.add(Mention.WORDS, DONT_KNOW), marked)
    own = tidied(english.CONTRAST.sub("", own_words(marked)))
    claim = _stated(own, marks) or _set_apart(own, marks) or _concluded(own, marks)
    if claim is None or len(claim.answers) != 1 or _is_taken_back(own, claim, marks):
        return None
    return claim.answers.pop()


def _stated(text: str, marks: Marks) -> _Claim | None:
    """The last "The answer is B" that the reply means, unless a later one denies or hedges it."""
    denied: set[str | None] = set()
    supposed: set[str | None] = set()
    aside: _Claim | None = None
    for found in reversed(list(english.STATED.finditer(text))):
        answers = marks.named(found["answer"] or found["subject"])
        lead = _SENTENCE_START.sub("", text[max(found.start() - _NEAR, 0) : found.start()])
        clause = _CLAUSE_END.split(lead)[-1]
        # A box is an answer in any sentence: "She did not include \boxed{5}".
        denies = english.DENIES_BOX if found["box"] else english.DENIES
        rest = text[found.end() : found.end() + _NEAR]
        if denies.search(clause) or english.REJECTS.match(rest):
            denied |= answers
        elif english.QUESTIONS.match(rest) or (
            not found["box"] and (english.SUPPOSES.search(clause) or english.SUPPOSES.match(lead))
        ):
            supposed |= answers
        elif not _opens_list(text, found.end(), marks):
            is_firm = not answers & denied and supposed <= answers
            claim = _Claim(answers if is_firm else set(), found.end())
            # "Many believe the answer is A" may be the reply's answer, but overrules no other.
            if aside and aside.answers != answers:
                return _Claim(set(), 0)
            if found["box"] or english.OVERRULES.match(clause):
                return aside or claim
            aside = aside or claim
    return aside or (_Claim(set(), 0) if supposed else None)


def _opens_list(text: str, position: int, marks: Marks) -> bool:
    """Whether the line at `position` is the first of a list of options."""
    start = text.rfind("\n", 0, position) + 1
    first, *others = text[start : start + 10 * _NEAR].split("\n", 3)[:3]
    if others and not english.LISTED.match(others[0]) and not others[0].endswith(":"):
        del others[0]  # a remark on the first option
    heads = [english.LISTED.match(line) for line in (first, *others[:1])]
    return len(marks.named("".join(head[0] for head in heads if head))) > 1


def _set_apart(text: str, marks: Marks) -> _Claim | None:
    """The answers that are called correct, or else stand alone. A list of options gives many."""
    sentences = _sentences(text)
    if approved := _approved(sentences, marks):
        return _Claim(_named_in(approved), approved[-1].end)
    alone = [
        _Claim(marks.named(found[0]), sentence.start + found.end())
        for sentence in sentences
        # A line of working stands alone too.
        if (found := english.ALONE.match(sentence.text))
        and (sentence is sentences[-1] or not re.search(VALUE, found[0]))
    ]
    # After going through the options, a reply may close with its choice.
    if (closing := _closing(text, marks)) and len(_named_in(alone[:-1]) | _listed(text, marks)) > 1:
        return closing
    return _Claim(_named_in(alone), alone[-1].end) if alone else None


def _concluded(text: str, marks: Marks) -> _Claim | None:
    """The one option that the reply asserts, or the result in its concluding sentence."""
    sentences = _sentences(text)
    asserted = [s for s in sentences if re.search(MARK, s.text) and not _doubts(s.text)]
    answers = marks.named("".join(sentence.text for sentence in asserted))
    if len(answers) == 1 and any(_claims(sentence.text, marks) for sentence in asserted):
        later = (s.text for s in sentences if s.start > asserted[-1].start)
        is_firm = not any(_doubts(sentence) and not marks.named(sentence) for sentence in later)
        return _Claim(answers, asserted[-1].end) if is_firm else None
    if not asserted or asserted[-1] is not sentences[-1]:
        return None
    last = sentences[-1].text
    if len(sentences) > 1 and not english.CONCLUDES.search(last):
        return None
    if result := english.RESULT.search(last):
        return _Claim(marks.named(result["answer"]), len(text))
    is_claim = re.search(VALUE, last) or _claims(last, marks)
    return _Claim(marks.named(last), len(text)) if is_claim else None


def _is_taken_back(text: str, claim: _Claim, marks: Marks) -> bool:
    """Whether what follows a claim undoes it, or puts forward another answer."""
    rest = text[claim.end :]
    later = [sentence for sentence in _sentences(text) if sentence.start >= claim.end]
    is_option = not re.search(VALUE, later[-1].text if later else "")  # else it may be a check
    others = [*_approved(later, marks), _closing(text, marks) if is_option else None]
    if (
        english.QUESTIONS.match(rest)
        or english.REJECTS.match(rest)
        or any(
            other and other.end > claim.end and other.answers != claim.answers for other in others
        )
    ):
        return True
    if (
        english.UNNAMED.search(rest)
        and marks.named(later[-1].text if later else "") != claim.answers
    ):
        return True
    for sentence in later:
        is_same = marks.named(sentence.text) == claim.answers
        if english.RETRACTS.match(sentence.text) and (_doubts(sentence.text) or not is_same):
            return True
        if is_same and english.DISOWNS.match(sentence.text):
            return True
    # "A. The barge carries salt" contradicts itself, where A is wool.
    words = marks.named("".join(re.findall(WORDS, text)))
    gloss = english.GLOSSED.search(text, max(claim.end - 3, 0), claim.end + _NEAR)
    return bool(
        gloss and gloss.start() < claim.end and not (claim.answers & words or _doubts(gloss[0]))
    )


def _approved(sentences: list[_Span], marks: Marks) -> list[_Claim]:
    return [
        _Claim(marks.named(found["subject"]), sentence.end)
        for sentence in sentences
        if (found := english.APPROVED.search(sentence.text))
        and not _doubts(sentence.text[: found.end() + 1])
    ]


def _closing(text: str, marks: Marks) -> _Claim | None:
    """An answer that is all of the last sentence, unless it is the last item of a list."""
    sentences = _sentences(text)
    if not sentences or not english.ALONE.fullmatch(sentences[-1].text):
        return None
    before, _, line = text.rpartition("\n")
    earlier = _listed(before, marks)
    # In a list of bare options, the next may have been cut off after its letter.
    is_bare = english.ALONE.fullmatch(before.rpartition("\n")[2])
    is_item = earlier and not (marks.named(line) if is_bare else _listed(line, marks)) <= earlier
    return None if is_item else _Claim(marks.named(sentences[-1].text), len(text))


def _named_in(claims: list[_Claim]) -> set[str | None]:
    return set().union(*(claim.answers for claim in claims))


def _listed(text: str, marks: Marks) -> set[str | None]:
    return marks.named("".join(english.LISTED.findall(text)))


def _claims(sentence: str, marks: Marks) -> bool:
    says_unsure = marks.named("".join(re.findall(WORDS, sentence))) == {DONT_KNOW}
    return says_unsure or bool(english.CLAIMED.match(sentence))


def _doubts(sentence: str) -> bool:
    # In "No, it does not", the negation agrees with the answer.
    explains = re.match(f"{WORDS}, (?:it|he|she|they|there|the) ", sentence)
    return bool((english.SUPPOSES if explains else english.DOUBTS).search(sentence))


@lru_cache(maxsize=1)
def _sentences(text: str) -> list[_Span]:
    """Each sentence, or clause that is a thought of its own."""
    breaks = [found.span() for found in english.SENTENCE_END.finditer(text)]
    starts, ends = [0, *(end for _, end in breaks)], [*(start for start, _ in breaks), len(text)]
    parts = (_Span(text[start:end], start, end) for start, end in zip(starts, ends, strict=True))
    return [part for part in parts if part.text.strip(" .")]
