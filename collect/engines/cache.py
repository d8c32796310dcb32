"""The reply cache: an engine that asks another only what it has never been asked."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from collect.engines.base import Engine, Request, Scores
from meanfield.data.cache import cache_folder
from meanfield.data.errors import notice

# The format is in the name, so that releases with different formats can share a folder.
FILE = "replies-1.sqlite"
_TABLE = "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)"


class CachedEngine:
    """Remembers `engine`'s replies on disk, by model, revision and all that was asked.

    Several processes may share the file. Close it after use.
    """

    def __init__(self, engine: Engine, folder: Path | None = None) -> None:
        self.name, self.revision = engine.name, engine.revision
        self._engine = engine
        self._file = (folder or cache_folder()) / FILE
        self._store = sqlite3.connect(":memory:")
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._open(self._file)
        except (OSError, sqlite3.Error) as error:
            self._do_without(error)

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        keys = {request: self._key("score", *request) for request in requests}
        known = {request: self._get(key) for request, key in keys.items()}
        yield {request: Scores(*reply) for request, reply in known.items() if reply is not None}
        if new := [request for request, reply in known.items() if reply is None]:
            for scored in self._engine.score(new):
                self._put({keys[request]: scores for request, scores in scored.items()})
                yield scored

    def generate(self, prompt: str, *, seed: int, max_tokens: int) -> str:
        key = self._key("generate", prompt, seed, max_tokens)
        return self._recall(
            key, lambda: self._engine.generate(prompt, seed=seed, max_tokens=max_tokens)
        )

    def spare_tokens(self, request: Request) -> int:
        key = self._key("spare_tokens", *request)
        return self._recall(key, lambda: self._engine.spare_tokens(request))

    def close(self) -> None:
        self._store.close()

    def _key(self, *asked: Any) -> str:
        return hashlib.sha256(json.dumps([self.name, self.revision, *asked]).encode()).hexdigest()

    def _recall(self, key: str, ask: Callable[[], Any]) -> Any:
        reply = self._get(key)
        if reply is None:
            reply = ask()
            self._put({key: reply})
        return reply

    def _get(self, key: str) -> Any:
        try:
            row = self._store.execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchone()
            return None if row is None else json.loads(row[0])
        except (sqlite3.Error, ValueError) as error:
            self._do_without(error)
            return None

    def _put(self, replies: Mapping[str, Any]) -> None:
        rows = [(key, json.dumps(reply)) for key, reply in replies.items()]
        try:
            with self._store:
                self._store.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            self._do_without(error)
            self._put(replies)

    def _open(self, file: Path | str) -> None:
        self._store.close()
        self._store = sqlite3.connect(file, timeout=60)
        self._store.execute(_TABLE)

    def _do_without(self, error: Exception) -> None:
        """A broken cache costs time, and must not cost the run."""
        self._open(":memory:")
        notice(
            f"The reply cache {self._file} cannot be used ({error}), so replies are not being "
            "kept. Remove the file, or set MEANFIELD_CACHE to another folder."
        )
