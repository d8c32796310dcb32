"""Answers that are any text, such as a name."""

import re
from dataclasses import dataclass

from meanfield.data.replies.marks import MARKS, Marks, Mention, pattern, unwrapped
from meanfield.data.replies.maths import with_boxes_marked
from meanfield.data.replies.statements import HEAD

_END = (
    r"(?=[.!]?\"?\}?$|(?<!\b[A-Z])(?<!\b(?:St|Mr|Dr|Mt))[.!] |</"
    r"|, (?!(?-i:[A-Z])[\w.]+(?: \w+)?[.!]?$)| \(| \[\d+\]| [-–—] "
    r"| (?:because|since)\b)"
)
_NO_ANSWER = (
    r"(?:not|that|as|the same|un(?:clear|known|changed)|correct|right|wrong|consistent|probably"
    r"|either|maybe|perhaps|I|\w+ed (?:by|from|on|in))\b"
)
_STATED = pattern(
    rf"(?P<head>{HEAD}\s*+)(?!{_NO_ANSWER}|\\boxed)(?P<phrase>[\w\"][^\n{MARKS}]{{0,79}}?){_END}"
)
# Without an outright statement, only a proper name is plainly an answer: "The capital is Bern."
_NAME = r"[A-Z][\w'-]*(?: [A-Z][\w'-]*)*"
_NAMED = re.compile(rf"(?P<head>(?:\bis|\b[Ii]t's) )(?P<phrase>{_NAME})(?=[.!]?\Z)")
# An answer and a remark on it: "Zurich (near Bern)", "No, it does not."
_REMARKED = re.compile(
    rf"(?P<head>\A)(?P<phrase>(?i:yes|no)(?=, )|{_NAME}(?= \(|, which\b))(?P<remark>[^\n?]*)\Z"
)
_PREDICATE = pattern(r"\A(?:(?:it|the [\w ]+) is|it's) (?!not\b)")
_WORD = re.compile(rf"(?P<head>\A)(?P<phrase>[^\s{MARKS}]+?)(?=[.!]?\Z)")


@dataclass(frozen=True)
class Phrases:
    """The form of an answer in free text. It knows no truth, so it favours none."""

    def marked(self, text: str, marks: Marks) -> str:
        def phrase(found: re.Match[str]) -> str:
            # Only "Answer:" on the same line can introduce a whole sentence.
            is_sentence = re.search(r" (?:is|are|was) |(?: \S+){5}", found["phrase"])
            if is_sentence and not found["head"].rstrip(" ").endswith((":", ">")):
                return found[0]
            is_hedge = re.search(r" or |\?", found["phrase"])
            said = None if is_hedge else _PREDICATE.sub("", found["phrase"]).strip('"')
            return found["head"] + marks.add(Mention.VALUE, said)

        text = with_boxes_marked(unwrapped(text), marks)
        for phrases in (_STATED, _REMARKED, _NAMED, _WORD):
            text = phrases.sub(phrase, text)
        return text
