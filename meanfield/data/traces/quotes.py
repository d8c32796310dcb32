"""Where a prompt quotes the replies of a run."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest

from meanfield.data.replies import without_thoughts
from meanfield.data.traces.messages import Message

_ESCAPE = re.compile(r"\\+(?:u([0-9a-f]{4})|[nrt])")
_BREAK = re.compile(r"\W*[^\w ]\W*")
_SENTENCE = re.compile(r"\n|(?<=[.?!]) ")
# In characters: a sentence that is long enough to be recognised, and the end of a longer reply.
_SENTENCE_LENGTH, _END_LENGTH = 25, 80


@lru_cache(maxsize=4096)
def words(text: str) -> str:
    """A text's words, with "|" for whatever else is between, which quoting and escaping change."""
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\n", text)
    # The label of an option stays joined to it, so as not to be taken for a reply.
    text = re.sub(r"(?<=\b[A-Z])\) (?=\w)", " ", text)
    return " ".join(_BREAK.sub("|", text).split()).strip("|")


class Quotes:
    """Finds these replies in prompts, passing over what the `opening` prompt already said."""

    def __init__(self, opening: Sequence[Message], replies: Iterable[str]) -> None:
        said = {reply: words(without_thoughts(reply)) for reply in replies}
        texts = [message.text for message in opening]
        sentences = (
            s for text in texts for s in _SENTENCE.split(text) if len(s) > _SENTENCE_LENGTH
        )
        fixed = {*map(words, (*texts, *sentences))} - {"", *said.values()}
        self._fixed = sorted(fixed, key=lambda text: (-len(text), text))
        self.keys = {reply: self._unfixed(text) for reply, text in said.items()}
        """What stands for each reply, in `of`."""
        keys = sorted({*self.keys.values()} - {""}, key=lambda key: (-len(key), key))
        # An app may pass on only the start or the end of a long reply.
        long = [key for key in keys if len(key) > 2 * _END_LENGTH]
        ends = [(end, key) for key in long for end in (key[:_END_LENGTH], key[-_END_LENGTH:])]
        shared = Counter(end for end, _ in ends)
        self._sought = [(key, key) for key in long] + [(e, k) for e, k in ends if shared[e] == 1]
        self._sought += [(key, key) for key in keys[len(long) :]]
        self._opening = opening
        self._found: dict[Message, list[tuple[str, str]]] = {}

    def of(self, prompt: Sequence[Message]) -> list[tuple[str, str]]:
        """The key of each reply that is quoted, with the words just before, which may say whose."""
        new = (m for m, old in zip_longest(prompt, self._opening) if m and m != old)
        return [quote for message in new for quote in self._within(message)]

    def _within(self, message: Message) -> list[tuple[str, str]]:
        if message not in self._found:
            self._found[message] = self._search(message)
        return self._found[message]

    def _unfixed(self, text: str) -> str:
        for fixed in self._fixed:
            text = text.replace(fixed, "\0") if len(fixed) > _SENTENCE_LENGTH else text
        return "" if text in self._fixed else text.strip("\0| ")

    def _search(self, message: Message) -> list[tuple[str, str]]:
        text = f"|{message.name or ''}|{self._unfixed(words(without_thoughts(message.text)))}|"
        quotes, offset = list[tuple[str, str]](), len(message.name or "") + 1
        for sought, key in self._sought:
            if sought not in text or (sought != key and any(key == k for k, _ in quotes)):
                continue
            at = text.find(sought, offset)
            while at >= 0:
                before, end = text[max(at - 60, 0) : at].rpartition("\0")[2], at + len(sought)
                if sought != key or _stands_apart(key, before, text[end]):
                    quotes.append((key, before))
                    text = text[:at] + "\0" * len(sought) + text[end:]
                at = text.find(sought, end)
        return quotes


def _stands_apart(key: str, before: str, after: str) -> bool:
    """A reply of a word or two may also be part of any sentence."""
    if key.count(" ") + key.count("|") > 1:
        return not (before[-1:].isalnum() or after.isalnum())
    return after == "|" and before.endswith(("|", "said ", "says ", "answered ", "chose "))
