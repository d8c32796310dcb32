"""Where a prompt quotes the replies of a run."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from meanfield.data.replies import without_thoughts
from meanfield.data.traces.messages import Message

_ESCAPE = re.compile(r"\\+(?:u([0-9a-f]{4})|[nrt])")
_BREAK = re.compile(r"\W*[^\w ]\W*")
_OPTIONS = re.compile(r"\bA\. \S.*\nB\. \S.*(?:\n[C-Z]\. \S.*)*")
_SENTENCE = re.compile(r"\n|(?<=[.?!]) ")
# In characters: a sentence that is long enough to be recognised, and the end of a longer reply.
_SENTENCE_LENGTH, _END_LENGTH = 25, 80


@lru_cache(maxsize=4096)
def words(text: str) -> str:
    """A text's words, with "|" for whatever else is between, which quoting and escaping change."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\n", text)
    # The label of an option stays joined to it, so as not to be taken for a reply.
    text = re.sub(r"(?<=\b[A-Z])\) (?=\w)", " ", text)
    text = _OPTIONS.sub(lambda found: re.sub(r"(?m)(?<=^[A-Z])\. ", " ", found[0]), text)
    return " ".join(_BREAK.sub("|", text).split()).strip("|")


class Quote(NamedTuple):
    """A reply's key, the words just before it, and whether it is given as the listener's own."""

    key: str
    lead: str
    is_own: bool


class Quotes:
    """Finds these replies in prompts, passing over what the `opening` prompt already said."""

    def __init__(self, opening: Sequence[Message], replies: Iterable[str]) -> None:
        said = {reply: words(without_thoughts(reply)) or words(reply) for reply in replies}
        texts = [message.text for message in opening]
        sentences = (
            s for text in texts for s in _SENTENCE.split(text) if len(s) > _SENTENCE_LENGTH
        )
        fixed = {*map(words, (*texts, *sentences))} - {"", *said.values()}
        self._fixed = sorted(fixed, key=lambda text: (-len(text), text))
        self.keys = {reply: self._unfixed(text) for reply, text in said.items()}
        """What stands for each reply, in `of`."""
        # An app may pass on a reply's thoughts too, or only the start or the end of a long one.
        whole = {self._unfixed(words(reply)): key for reply, key in self.keys.items()}
        whole |= {key: key for key in self.keys.values()}
        long = [(text, key) for text, key in whole.items() if len(text) > 2 * _END_LENGTH]
        ends = {(e, key) for text, key in long for e in (text[:_END_LENGTH], text[-_END_LENGTH:])}
        shared = Counter(end for end, _ in ends)
        sought = {(end, key, False) for end, key in ends if shared[end] == 1}
        sought |= {(text, key, True) for text, key in whole.items() if text and key}
        self._sought = sorted(sought, key=lambda one: (-len(one[0]), one))
        self._opening = opening
        self._found: dict[Message, list[Quote]] = {}

    def of(self, prompt: Sequence[Message]) -> list[Quote]:
        new = (m for m, old in zip_longest(prompt, self._opening) if m and m != old)
        return [quote for message in new for quote in self._within(message)]

    def _within(self, message: Message) -> list[Quote]:
        if message not in self._found:
            self._found[message] = self._search(message)
        return self._found[message]

    def _unfixed(self, text: str) -> str:
        for fixed in self._fixed:
            text = text.replace(fixed, "\0") if len(fixed) > _SENTENCE_LENGTH else text
        return "" if text in self._fixed else text.strip("\0| ")

    def _search(self, message: Message) -> list[Quote]:
        name = f"|{words(message.name or '')}"
        text = f"{name}|{self._unfixed(words(message.text))}|"
        found: dict[int, str] = {}
        for sought, key, is_whole in self._sought:
            at = text.find(sought, len(name)) if is_whole or key not in found.values() else -1
            while at >= 0:
                end = at + len(sought)
                if not is_whole or _stands_apart(sought, _before(text, at), text[end]):
                    found[at], text = key, text[:at] + "\0" * len(sought) + text[end:]
                at = text.find(sought, end) if is_whole else -1
        is_own = message.role == "assistant" and not message.name
        return [Quote(key, _before(text, at), is_own) for at, key in found.items()]


def _before(text: str, at: int) -> str:
    return text[max(at - _END_LENGTH, 0) : at].rpartition("\0")[2]


def _stands_apart(key: str, before: str, after: str) -> bool:
    """A reply of a word or two may also be part of any sentence."""
    if key.count(" ") + key.count("|") > 1:
        return not (before[-1:].isalnum() or after.isalnum())
    return after == "|" and before.endswith(("|", "said ", "says ", "answered ", "chose "))
