"""A reply as the reader sees it: plain text, in which each mention of an answer is one character.

So one set of rules serves letters, words and mathematics, and an answer's own text ("no",
"St. Ives", "3.5") is never taken for a negation or for the end of a sentence.
"""

import re
import unicodedata
from enum import IntEnum

DONT_KNOW = "I don't know"

_PRIVATE_USE = 0xF0000
_PER_KIND = 0x4000


class Mention(IntEnum):
    """How an answer was named, which decides how much its bare presence says."""

    LETTER = 0  # B
    LABEL = 1  # (B), option B, B. salt
    WORDS = 2  # salt, where that is one of the options
    VALUE = 3  # 18, or a phrase, where any answer is possible


def _any_of(first: Mention, last: Mention) -> str:
    start, end = (_PRIVATE_USE + kind * _PER_KIND for kind in (first, last + 1))
    return f"[{chr(start)}-{chr(end - 1)}]"


MARK = _any_of(Mention.LETTER, Mention.VALUE)
# For use within a character class.
MARKS = MARK[1:-1]
LETTER, LABEL, WORDS, VALUE = (_any_of(kind, kind) for kind in Mention)


def pattern(text: str) -> re.Pattern[str]:
    """A pattern that ignores case, in which @ is a mention of any answer."""
    return re.compile(text.replace("@", MARK), re.IGNORECASE | re.MULTILINE)


class Marks:
    """The answers that one reply mentions. None stands for a mention that is no clear answer."""

    def __init__(self) -> None:
        self._numbers: dict[str | None, int] = {None: 0}

    def add(self, kind: Mention, answer: str | None) -> str:
        """The character that stands for this mention."""
        number = self._numbers.setdefault(answer, len(self._numbers))
        return chr(_PRIVATE_USE + kind * _PER_KIND + (number if number < _PER_KIND else 0))

    def named(self, text: str) -> set[str | None]:
        """The answers that a marked text mentions."""
        numbers = {ord(mark) % _PER_KIND for mark in re.findall(MARK, text)}
        return {answer for answer, number in self._numbers.items() if number in numbers}


# NFKC would do more than this, and turn 7² into 72.
_LOOKALIKES = str.maketrans("‘’“”−\u2010\u2011\u2012", "''\"\"----")
_LOOKALIKES |= {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
_DRESSING = pattern(
    r"(?P<kept>\\\\|```|(?<=[\w)}])(?<!\\text)(?:\*\*?(?=[\w(])| \* (?=[\w(])))"
    r"|[*`✅✔✓\ufe0f]|\\?[$€£]|\\[()\[\]]|(?<![\w}])_+|_+(?![\w{\\])|@"
    r"|^[ #]++(?!(?<=^#### )\S+\s*\Z)|^\(?\d\d?[.)] (?=[^\d\s+*/=-])"
    r"|\[\^\d+\]|\x1b\[[\d;]*m|</?(?:p|span|strong|em|div|br)>|</b>|<b>(?=.*</b>)"
    r"|(?:</s>|<\|\w+\|>|<end_of_turn>)\s*\Z"
)
# A sum such as $1.2M. A dollar sign that another one closes opens a formula, as in $2k + 1$.
_SUM_OF_MONEY = pattern(r"(?:\\\$|[€£]|\$(?![^$\n]*\$(?!\d)))(\d[\d.,]*)(k|mn?|bn?)\b")
SCALES = {"k": "thousand", "m": "million", "b": "billion"}
_DASH_AS_MINUS = re.compile(r"(?<![\w)])[–—](?=[\d.\\])")
_TEXT_COMMAND = re.compile(r"\\(?:text\w*|math(?:rm|bf|it)|mbox) ?\{([^{}]*)\}")


def is_bare(text: str) -> bool:
    """Whether a text is only ASCII letters and digits, as most cells of a long table are."""
    return text.isascii() and text.isalnum()


def plain(text: str) -> str:
    """Text without Markdown, LaTeX's delimiters, currency signs, curly quotes or runs of spaces."""
    if is_bare(text):
        return text
    text = unicodedata.normalize("NFC", text).translate(_LOOKALIKES)
    text = _SUM_OF_MONEY.sub(lambda found: f"{found[1]} {SCALES[found[2][0].lower()]}", text)
    text = _DRESSING.sub(lambda found: found["kept"] or "", tidied(text))
    return _DASH_AS_MINUS.sub("-", tidied(text))


def unwrapped(text: str) -> str:
    r"""Text with the content of each \text{…} in its place."""
    return _TEXT_COMMAND.sub(r"\1", _TEXT_COMMAND.sub(r"\1", text))


def tidied(text: str) -> str:
    """Text without empty lines or runs of spaces."""
    return "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))
