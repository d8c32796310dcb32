"""Answers from a list: by their letters, or by their own words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from meanfield.data.replies.marks import DONT_KNOW, Marks, Mention, plain, unwrapped
from meanfield.data.replies.reader import answer_in


@dataclass(frozen=True)
class Options:
    """The form of an answer to a question with options.

    Attributes:
        answers: The replies that were asked for: letters, or the options' own words.
        texts: The wording of each. Where that is not known, its letter again.
    """

    answers: tuple[str, ...]
    texts: tuple[str, ...]

    def marked(self, text: str, marks: Marks) -> str:
        mentions, meanings = self._mentions
        return mentions.sub(
            lambda found: marks.add(*meanings[(found.lastindex or 0) - 1]), unwrapped(text)
        )

    @cached_property
    def _mentions(self) -> tuple[re.Pattern[str], list[tuple[Mention, str]]]:
        """A pattern with a group for each way to name an option, and what each group means."""
        ways = []
        for answer, text in zip(self.answers, self.texts, strict=True):
            meant = DONT_KNOW if text == DONT_KNOW else answer
            for name in {_spelling(answer), _spelling(text)}:
                if not re.fullmatch("[A-Za-z]", name):
                    ways.append((1, -len(name), _words(name, self.texts), Mention.WORDS, meant))
                    continue
                # Where one option's wording is another's letter, the letter is what was asked for.
                ways.append((2, name != answer, _label(name), Mention.LABEL, meant))
                ways.append((3, name != answer, _letter(name), Mention.LETTER, meant))
            if answer != text and len(answer) == 1:
                label = rf"(?:{_label(answer)}[.:]?|(?<!\w){re.escape(answer)}[.:]) ?\(?\"?"
                both = label + _words(_spelling(text), self.texts)
                ways.append((0, 0, both, Mention.LABEL, meant))
        ways.sort()
        return re.compile("|".join(f"({way[2]})" for way in ways)), [way[3:] for way in ways]


def chosen(reply: str, answers: Sequence[str], texts: Sequence[str]) -> int | None:
    """The index of the one option that a reply clearly gives. The last is for not knowing."""
    answer = answer_in(reply, options(tuple(answers), (*texts[:-1], DONT_KNOW)))
    if answer is None:
        return None
    return len(answers) - 1 if answer == DONT_KNOW else answers.index(answer)


# Each keeps its compiled pattern.
options = lru_cache(maxsize=256)(Options)


def _spelling(name: str) -> str:
    return " ".join(unwrapped(plain(name)).split()).strip('"').rstrip(".! ") or name


def _label(letter: str) -> str:
    upper, either = letter.upper(), f"[{letter.upper()}{letter.lower()}]"
    return (
        rf"(?<!\w)(?:\((?:[Oo]ption )?{either}\)|\[{upper}\]|(?<![(\w'-]){either}\)"
        rf"|(?i:option|choice) {upper}\b(?![\w'])\)?)"
    )


def _letter(letter: str) -> str:
    """A letter as an option: not an article, a pronoun, or part of "B.C." or "C-section"."""
    upper, lower = letter.upper(), letter.lower()
    english = r"(?! (?!(?:is|or|and|because|since|but|not|to [A-Z])\b)\w)" if upper in "AI" else ""
    return (
        rf"(?<![\w\\-])(?<!\w['.])(?:{upper}{english}(?![\w#]|\+(?![A-Z]\b)|['-]\w|\.(?![A-Z][a-z])\w)"
        rf"|{lower}(?=[.\"'}}]*(?:\n|\Z|</)))"
    )


def _words(name: str, texts: Sequence[str]) -> str:
    """An option's words, whole: 12 is not in 12.5, nor salt in basalt or salt-free."""
    bare = re.sub(r"(?i)^(?:the|an?) (?=\w\w)", "", name)
    if sum(bare.casefold() in text.casefold() for text in texts) > 1:
        bare = name
    english = r"(?! (?!or\b|because\b)\w)" if bare.casefold() == "no" else ""
    spelt = r"\s".join(map(re.escape, bare.split(" ")))
    article = r"(?:(?:the|an?) )?"
    words = f"(?i:{article}){spelt}" if bare.isupper() else f"(?i:{article}{spelt})"  # US, not us
    return rf"(?<!\w)(?<!\w-)(?<!\d[.,])(?!(?<=-)\d){words}{english}(?!-?\w|[.,]\d)"
