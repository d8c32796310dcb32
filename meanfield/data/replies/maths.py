"""Answers that are numbers or mathematics, in LaTeX or plain text. Their values are not taken."""

import re
from dataclasses import dataclass

from meanfield.data.replies.marks import MARK, Marks, Mention, plain, unwrapped

_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*\{| +(\S*[^\s.,]))")
_BOXES = re.compile(
    rf"\\boxed{MARK}(?:(?:[ ,]|or|and|[a-z] ?=|\\text\{{ ?(?:or|and) ?\}})+\\boxed{MARK})+"
)
_PLACEHOLDERS = ("", "answer", "your answer", "final answer")
_HEADING = re.compile(r"(\\boxed\{ ?)?\\text\w*\{ ?((?:final )?answer:) ?([^{}]*)\}", re.I)
_ENVIRONMENT = re.compile(r"\\begin\{(\w+)\}.{0,2000}?\\end\{\1\}", re.DOTALL)

NUMBERS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)
_IN_WORDS = re.compile(rf"(?im)(?:\A|(?<=\bis )|(?<=: ))(?:{'|'.join(NUMBERS)})(?=[.!]?$)")
_OPERATORS = {"x": "×", "times": "×", "multiplied by": "×", "divided by": "/"}
_OPERATORS |= {"plus": "+", "minus": "-"}
_OPERATOR = re.compile(rf"(?<=\d) ({'|'.join(_OPERATORS)}) (?=\d)")
# The words in "9 eggs x 2 = 18", without which the working is one expression.
_IN_WORKING = re.compile(
    rf"(?<=\d)(?:[ /](?!(?:{'|'.join(_OPERATORS)})\b)[a-z]{{3,}}){{1,2}}"
    rf"(?= (?:[-+*/×÷]|{'|'.join(_OPERATORS)}) \d[^\n=]{{0,60}}=| = \d)"
)
# "Answer:" may head several lines of working, and then says nothing of the first.
_HEADS_WORKING = re.compile(r"(?im)^answer: (?=\d[^\n=]*=.*(?:\n|\. ).*\d ?=)")
# The sources in "18 [1][2]".
_CITED = re.compile(r"(?<![\w^.,])(\d[\d.,]*+%?) ?(?:\[\d\d?\])++(?! ?[-+*/^=\d])")

_SCALE = r"(?:[mb]illion|trillion|thousand|hundred)\b"
_FUNCTION = r"(?:sqrt|pi|sin|cos|tan|cot|sec(?= ?\()|csc|log|ln|exp)(?![a-z])"
_SHORT_WORD = r"(?:is|of|to|in|so|we|it|he|be|by|as|at|on|or|if|no|my|do|an|up|us|me)\b"
_TOKEN = (
    r"(?:\\(?:begin|end|text\w*|mbox|math\w+) ?\{[^{}]*\}|\\(?!boxed)(?:[a-zA-Z]+|.)"
    rf"|\d+(?:[.,:]\d+)*|\.\d+|{_FUNCTION}|{_SCALE}|[-+*/^_=<>(){{}}\[\]|%&°×÷·⋅√π∞≤≥≈±¼-¾⅐-⅞²³¹⁰-⁻]"
    r"|(?<=[\d)])!(?= ?[-+*/=)(])"
    rf"|(?<![A-Za-z'])(?!(?i:{_SHORT_WORD})|[aAI](?: [a-z]{{2}}|'))[A-Za-z]{{1,2}}(?![A-Za-z']))"
)
_RESTATED = r"(?: \((?:or|i\.e\.,?) [^()\n]{1,40}\))?"
# A number that its words change, as in "less than 7" and "7 squared", is no answer.
_BEFORE = r"\b(?:than|at least|at most|root of|twice|half of) |(?<=\bis )[-–—] "
_AFTER = (
    r" (?:squared|cubed|factorial|halves|thirds|(?:four|fif|six|seven|eigh|nin|ten)ths"
    r"|and a (?:half|third|quarter))\b"
)
_RUN = rf"{_TOKEN}(?:,? ?{_TOKEN})*+"
_ONE, _SEVERAL = (
    re.compile(rf"(?P<before>{_BEFORE})?(?P<piece>{_RUN}{more}{_RESTATED})(?P<after>{_AFTER})?")
    for more in ("", rf"(?:,? (?:or|and) {_RUN})*+")
)
_IS_MATHS = re.compile(r"[\dπ∞¼-¾⅐-⅞]|\\(?!text|math|begin|end)[a-zA-Z]|\w ?[+*/^=] ?\w")
_LABEL = re.compile(r"(?i)\b(?:agent|person|neighbou?r|step)s? #?\Z")
UNIT = re.compile(
    r"(?:(?<=[\d})%])|(?<=\\pi))(?:(?:\s|\\[ ,])*\\(?:text|mbox|mathrm)\{"
    r"(?! ?i\}|.*illion|.*thousand)"
    rf"[A-Za-z ./]*\}}| (?!{_SCALE}|{_FUNCTION})(?:[A-Za-z]{{3,}}[a-z ]*|in)"
    r"| ?(?:(?:sq )?(?:[ckm]m|ft|yd|mi)|[km]g|m[lL]|lbs?|oz|hrs?|Hz|m(?=/)|° ?[CF])(?:/\w{1,3})?)"
    r"(?:\^\{?\d\}?|[²³])?$"
)
# Anything longer is a model that has begun to repeat itself.
_LONGEST = 1000


@dataclass(frozen=True)
class Expressions:
    """The form of an answer in mathematics.

    Attributes:
        several: Whether the question has several solutions, so that "2 or 3" is no hedge.
    """

    several: bool = False

    def marked(self, text: str, marks: Marks) -> str:
        text = _ENVIRONMENT.sub(lambda found: found[0].replace("\n", " "), text)
        text = _CITED.sub(r"\1", text)
        text = _IN_WORKING.sub("", _HEADS_WORKING.sub("", _HEADING.sub(r"\2 \1\3", text)))
        text = _OPERATOR.sub(lambda found: f" {_OPERATORS[found[1]]} ", text)
        text = re.sub(r"(?i)\b(?:negative|(?<![\d)] )minus) (?=\d)", "-", text)
        text = _IN_WORDS.sub(lambda found: str(NUMBERS.index(found[0].lower())), text)

        def joined(boxes: re.Match[str]) -> str:
            parts = [marks.named(mark).pop() for mark in re.findall(MARK, boxes[0])]
            is_hedge = None in parts or ("or" in boxes[0] and not self.several)
            distinct = list(dict.fromkeys(filter(None, parts)))
            whole = None if is_hedge and len(set(parts)) > 1 else ", ".join(distinct) or None
            return rf"\boxed{marks.add(Mention.VALUE, whole)}"

        def piece(found: re.Match[str]) -> str:
            before, content, after = _trimmed(found["piece"])
            is_label = _LABEL.search(text, max(found.start() - 12, 0), found.start())
            if not _IS_MATHS.search(content) or is_label:
                return found[0]
            is_list = not self.several and ", " in content and content[0] not in "([\\"
            is_unclear = found["before"] or found["after"] or is_list
            return (
                before + marks.add(Mention.VALUE, None if is_unclear else result(content)) + after
            )

        text = _BOXES.sub(joined, with_boxes_marked(text, marks))
        return (_SEVERAL if self.several else _ONE).sub(piece, text)


def last_box(solution: str) -> str | None:
    """What a worked solution puts in its last box. Boxes side by side are one list."""
    marks, text = Marks(), plain(solution)
    if "box" not in text:
        return None
    boxes = re.findall(rf"\\boxed({MARK})", Expressions(several=True).marked(text, marks))
    return marks.named(boxes[-1]).pop() if boxes else None


def with_boxes_marked(text: str, marks: Marks) -> str:
    r"""The text, with the content of each \boxed{…} as one mention."""
    parts, end = [], 0
    while found := _BOX.search(text, end):
        close = found.end() if found[1] else _closing(text, found.end())
        content = None if close is None else found[1] or text[found.end() : close - 1].strip()
        parts.append(text[end : found.start()])
        if content is None or unwrapped(content).lower() not in _PLACEHOLDERS:
            parts.append(rf"\boxed{marks.add(Mention.VALUE, content and result(content))}")
        end = len(text) if close is None else close
    return "".join([*parts, text[end:]])


def result(expression: str) -> str | None:
    """An expression less its working and its unit: "3 + 4 = 7 cm" is 7, but "y = 2x" stays."""
    if len(expression) > _LONGEST:
        return None
    working, _, last = expression.rpartition("=")
    is_named = re.search(
        r"[A-Za-z<>]", re.sub(r"\\(?![lg]e)[a-z]+(?:\{ ?[a-z ]{3,}\})?", "", working)
    )
    is_chain = "=" in working and not re.search(r",|\bor\b|\band\b|&", expression)
    value = last if is_chain or not is_named else expression
    return UNIT.sub("", re.sub(r"\{,\}|,\\!", ",", value.strip())) or None


def _trimmed(piece: str) -> tuple[str, str, str]:
    """A piece of text as mathematics, between what belongs to the sentence around it."""
    content = piece.lstrip(",:=≈)]}>& ").rstrip(",:=([{<-&/ ")
    content = content.removeprefix("- ")
    unclosed = sum(map(content.count, "([{")) - sum(map(content.count, ")]}"))
    if unclosed > 0:
        content = (
            content[1:] if content[0] in "([{" else content.rpartition("(")[0].rstrip() or content
        )
    elif unclosed < 0:
        content = content.rstrip(")]}")
    before, _, after = piece.partition(content) if content else (piece, "", "")
    return before, content, after


def _closing(text: str, start: int) -> int | None:
    """Just past the brace that closes the one before `start`."""
    depth = 1
    for found in re.compile(r"\\.|[{}]").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(found[0], 0)
        if not depth:
            return found.end()
    return None
