"""The reply cache: an engine that asks another only what it has never been asked."""

import contextlib
import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field, TypeAdapter

from collect.engines.base import (
    Asked,
    Engine,
    Got,
    Reply,
    Request,
    Sample,
    Scores,
    StoppedError,
    Wrapper,
)
from collect.engines.store import Store
from meanfield.data.cache import cache_folder
from meanfield.data.runs.files import REPLIES

# A failure may pass, and a server may be given a longer context without our knowing.
_NEVER_KEPT = ("failed", "too long")
_KeptStatus = Literal["answered", "refused", "cut off", "unparseable"]
_Tokens = Annotated[int, Field(ge=0, lt=2**31)]
_COUNTS_AT_ONCE = 1000

Value = TypeVar("Value")


class CachedEngine(Wrapper):
    """Remembers `engine`'s replies on disk, by model, revision, settings and all that was asked.

    Token counts are remembered only if `engine.exact_counts` is true, which says that its name,
    revision and settings fix them. If a reply cannot be kept, no more is asked: that is a
    `StoppedError`.

    Args:
        engine: What is asked on a miss. `close` leaves it open.
        folder: Where the file is, by default the user's cache folder. Processes may share it.
        read_only: Write nothing to disk, and hold new replies in memory.
    """

    def __init__(
        self, engine: Engine, folder: Path | None = None, *, read_only: bool = False
    ) -> None:
        super().__init__(engine)
        self._store = Store(Path(folder or cache_folder()) / REPLIES, read_only=read_only)
        self._unsaved_counts: dict[str, str] = {}

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        return self._answer("score", requests, self.engine.score, _scores)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        return self._answer("sample", samples, self.engine.generate, _reply)

    def count_tokens(self, prompt: str) -> int:
        return self._count("count_tokens", [prompt], lambda: self.engine.count_tokens(prompt))

    def spare_tokens(self, asked: Request | Sample) -> int:
        fields = asked if isinstance(asked, Request) else [asked.prompt, asked.max_tokens]
        return self._count("spare_tokens", fields, lambda: self.engine.spare_tokens(asked))

    def close(self) -> None:
        """Close the file, but not the engine."""
        self._save_counts()
        self._store.close()

    def _answer(
        self,
        kind: str,
        questions: Sequence[Asked],
        ask: Callable[[Sequence[Asked]], Iterator[dict[Asked, Got]]],
        read: Callable[[object, Asked], Got],
    ) -> Iterator[dict[Asked, Got]]:
        """All that is known as one piece, then each of the engine's pieces once it is saved."""
        self._save_counts()
        keys = dict(zip(questions, self._keys(kind, questions), strict=True))
        if known := self._known(keys, read):
            yield known
        if new := [asked for asked in keys if asked not in known]:
            self._store.require_room(sum(map(_most_bytes, new)))
            for piece in ask(new):
                kept = {asked: got for asked, got in piece.items() if _is_kept(asked, got)}
                texts = {keys[asked]: _text(got) for asked, got in kept.items()}
                # Where two processes asked at once, both go on with the reply that was saved.
                if self._store.add(texts):
                    piece = piece | self._known({asked: keys[asked] for asked in kept}, read)
                yield piece

    def _known(
        self, keys: Mapping[Asked, str], read: Callable[[object, Asked], Got]
    ) -> dict[Asked, Got]:
        by_key = {key: asked for asked, key in keys.items()}
        found = self._parsed(self._store.get(by_key), lambda fields, key: read(fields, by_key[key]))
        if stale := {key for key, got in found.items() if not _is_kept(by_key[key], got)}:
            self._store.discard(stale)
        return {
            asked: found[key] for key, asked in by_key.items() if key in found and key not in stale
        }

    def _count(self, kind: str, fields: Sequence[Any], count: Callable[[], int]) -> int:
        """Counts are cheap to lose, so they are saved many at a time."""
        if not self.exact_counts:
            return count()
        (key,) = self._keys(kind, [fields])
        if key in self._unsaved_counts:
            return int(self._unsaved_counts[key])
        if known := self._parsed(self._store.get([key]), lambda count, _: int(count)):
            return known[key]
        tokens = count()
        self._unsaved_counts[key] = str(tokens)
        if len(self._unsaved_counts) >= _COUNTS_AT_ONCE:
            self._save_counts()
        return tokens

    def _save_counts(self) -> None:
        counts, self._unsaved_counts = self._unsaved_counts, {}
        with contextlib.suppress(StoppedError):
            self._store.add(counts)

    def _keys(self, kind: str, questions: Sequence[Sequence[object]]) -> list[str]:
        """These are part of the file's format, in which empty settings are left out."""
        settings = [json.dumps(dict(self.settings), sort_keys=True)] if self.settings else []
        model = [self.name, self.revision, *settings, kind]
        return [
            hashlib.sha256(json.dumps([*model, *fields]).encode()).hexdigest()
            for fields in questions
        ]

    def _parsed(
        self, texts: Mapping[str, str], read: Callable[[Any, str], Value]
    ) -> dict[str, Value]:
        values = {}
        for key, text in texts.items():
            try:
                values[key] = read(json.loads(text), key)
            except (ValueError, TypeError, OverflowError, RecursionError):
                continue
        if damaged := texts.keys() - values.keys():
            self._store.report("some entries are damaged, and are asked for again")
            self._store.discard(damaged)
        return values


def _most_bytes(asked: Request | Sample) -> int:
    """Ample room for an entry, its key and their index."""
    return 400 + 16 * (asked.max_tokens if isinstance(asked, Sample) else 2 * len(asked.answers))


def _is_kept(asked: Request | Sample, got: Scores | Reply) -> bool:
    """A reply that thoughts crowded out is not: the next try may be given room for them."""
    if isinstance(asked, Sample) and isinstance(got, Reply) and got.status == "cut off":
        return bool(got.text) or got.answer_tokens > asked.max_tokens
    return got.status not in _NEVER_KEPT


class _StoredScores(NamedTuple):
    log_probabilities: list[Annotated[float, Field(lt=math.inf)]]
    answer_tokens: list[_Tokens]
    prompt_tokens: _Tokens
    status: _KeptStatus = "answered"
    censored: Sequence[Annotated[int, Field(strict=True, ge=0)]] = ()


_SCORES, _REPLY = TypeAdapter(_StoredScores), TypeAdapter(tuple[str, _Tokens, _Tokens, _KeptStatus])


def _text(got: Scores | Reply) -> str:
    return json.dumps(got, default=lambda array: array.tolist())


def _scores(fields: object, request: Request) -> Scores:
    got = Scores(*_SCORES.validate_python(fields))
    count = len(request.answers) if got.status == "answered" else 0
    lengths = {len(got.log_probabilities), len(got.answer_tokens)}
    if lengths != {count} or max(got.censored, default=-1) >= count:
        raise ValueError("these are the scores of other answers")
    return got._replace(censored=got.censored or ())


def _reply(fields: object, sample: Sample) -> Reply:
    return Reply(*_REPLY.validate_python(fields))
