"""The file behind the reply cache: texts by key, in SQLite."""

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path

from meanfield.data.errors import notice

_TABLE = "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)"
_KEYS_AT_ONCE = 900  # An old SQLite takes 999 parameters.
_WAIT_SECONDS = 60


class Store:
    """Several processes may share the file. What it cannot take is held in memory.

    It uses SQLite's rollback journal: the write-ahead log needs memory shared between all who
    open the file, which the machines of a cluster with one home folder do not have.
    """

    def __init__(self, file: Path, *, read_only: bool = False) -> None:
        self._file, self._read_only = file, read_only
        self._database: sqlite3.Connection | None = None
        self._held: dict[str, str] = {}
        self._told = False
        try:
            self._open()
        except (OSError, sqlite3.Error) as error:
            self.close()
            self._report(error)

    def get(self, keys: Iterable[str]) -> dict[str, str]:
        """The texts of those keys that have one."""
        # In the index's order, each of its pages is read once.
        wanted = sorted(keys)
        found: dict[str, str] = {}
        try:
            for start in range(0, len(wanted) if self._database else 0, _KEYS_AT_ONCE):
                found.update(self._read(wanted[start : start + _KEYS_AT_ONCE]))
        except sqlite3.Error as error:
            self._survive(error)
        return found | {key: self._held[key] for key in wanted if key in self._held}

    def add(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Save all in one transaction. Returns those that another process saved first."""
        if not texts:
            return {}
        if self._database is None or self._read_only:
            self._held.update(texts)
            return {}
        try:
            with self._database:
                insert = "INSERT OR IGNORE INTO replies VALUES (?, ?)"
                added = self._database.executemany(insert, sorted(texts.items())).rowcount
        except sqlite3.Error as error:
            self._held.update(texts)
            self._survive(error)
            return {}
        return {} if added == len(texts) else self.get(texts)

    def discard(self, keys: Iterable[str]) -> None:
        """Remove entries that turned out to be damaged, so that new ones can take their place."""
        self._report("some entries are damaged")
        if self._database is not None and not self._read_only:
            try:
                with self._database:
                    self._database.executemany("DELETE FROM replies WHERE key = ?", zip(keys))
            except sqlite3.Error as error:
                self._survive(error)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _open(self) -> None:
        if not self._read_only:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            # A writer that first took only a reader's lock would fail instead of waiting.
            self._database = sqlite3.connect(self._file, _WAIT_SECONDS, isolation_level="IMMEDIATE")
            self._database.execute(_TABLE)
        elif self._file.exists():
            address = f"{self._file.resolve().as_uri()}?mode=ro"
            self._database = sqlite3.connect(address, _WAIT_SECONDS, uri=True)
            if not self._database.execute("SELECT 1 FROM sqlite_master").fetchall():
                self.close()

    def _read(self, keys: list[str]) -> list[tuple[str, str]]:
        assert self._database is not None
        query = f"SELECT key, reply FROM replies WHERE key IN ({','.join('?' * len(keys))})"
        return self._database.execute(query, keys).fetchall()

    def _survive(self, error: sqlite3.Error) -> None:
        """A full or locked file is tried again, with little patience. A damaged one is left."""
        if self._database is not None and isinstance(error, sqlite3.OperationalError):
            self._database.execute("PRAGMA busy_timeout = 100")
        else:
            self.close()
        self._report(error)

    def _report(self, cause: object) -> None:
        """Tell the user, once, that the file is at fault."""
        if not self._told:
            self._told = True
            notice(
                f"The reply cache {self._file} cannot be used ({cause}), so some replies may be "
                "asked for again. Make room if the disk is full, remove the file if it is "
                "damaged, or set MEANFIELD_CACHE to another folder."
            )
