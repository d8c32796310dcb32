"""Copies of an engine on a Ray cluster, behind the same interface."""

import contextlib
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from collect.engines.base import Engine, Reply, Request, Sample, Scores, StoppedError
from collect.engines.child import cause_of
from collect.engines.cluster import connection
from meanfield.data.errors import InputError, Notice, notice

# Enough to fill a GPU several times over, and few enough that a slow replica delays little.
_LARGEST_PIECE = 4096
_DEATHS = 3


class _Replica:
    """The actor."""

    def __init__(self, make: Callable[[], Engine]) -> None:
        self._make = make

    @cached_property
    def _engine(self) -> Engine:
        return self._make()

    def revision(self) -> str:
        return self._engine.revision

    def answer(self, method: str, asked: Sequence[Any]) -> Iterator[tuple[Any, list[str]]]:
        """Replies as they come, each lot with the notices given meanwhile."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", Notice)
            for replies in getattr(self._engine, method)(asked):
                yield replies, [str(each.message) for each in caught if each.category is Notice]
                caught.clear()


@dataclass
class _Piece:
    """What one replica is asked and has yet to answer, and how many have died on it in a row."""

    asked: dict[Any, None]
    deaths: int = 0


@dataclass
class _Worker:
    """A place for one actor. With no piece, it is being asked whether it is ready."""

    actor: Any = None
    piece: _Piece | None = None
    failed_starts: int = 0


class RayEngine:
    """Shares each batch among replicas. One that dies is restarted, and its work is done again.

    Args:
        make: A picklable function of no arguments that returns the engine. It is called here too,
            for the name, revision, settings and token counts, which load no weights.
        replicas: How many copies to run.
        address: The head node's host:port, or "auto". By default a cluster is started here.
        cpus: The CPUs of each replica.
        gpus: The GPUs of each replica. By default one, if the cluster has any.
        patience: Seconds to wait while the cluster has room for no replica, as it scales up.
    """

    def __init__(
        self,
        make: Callable[[], Engine],
        *,
        replicas: int,
        address: str | None = None,
        cpus: float = 1,
        gpus: float | None = None,
        patience: float = 300.0,
    ) -> None:
        if replicas < 1:
            raise InputError(f'"replicas" is {replicas}. Give 1 or more.')
        for key, amount in {"cpus": cpus, "gpus": gpus or 0}.items():
            if not amount >= 0 or (amount > 1 and amount % 1):
                raise InputError(f'"{key}" is {amount}. Give a whole number, or a fraction of one.')
        self._make, self._plain = make, make()
        self._replicas, self._address, self._patience = replicas, address, patience
        self._cpus, self._gpus = cpus, gpus
        self._workers: list[_Worker] = []
        self._told: set[str] = set()
        self._connection = contextlib.ExitStack()
        self._ray: Any = None

    @property
    def name(self) -> str:
        return self._plain.name

    @property
    def revision(self) -> str:
        return self._plain.revision

    @property
    def settings(self) -> Mapping[str, Any]:
        return self._plain.settings

    @property
    def exact_counts(self) -> bool:
        return getattr(self._plain, "exact_counts", False)

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        return self._share("score", requests)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        return self._share("generate", samples)

    def count_tokens(self, prompt: str) -> int:
        return self._plain.count_tokens(prompt)

    def spare_tokens(self, asked: Request | Sample) -> int:
        return self._plain.spare_tokens(asked)

    def close(self) -> None:
        """End the replicas, and a cluster that was started for them."""
        with self._connection:
            self._plain.close()
            workers, self._workers = self._workers, []
            if workers and self._ray.is_initialized():
                for worker in workers:
                    self._dismiss(worker)

    def _share(self, method: str, batch: Sequence[Any]) -> Iterator[dict[Any, Any]]:
        if not batch:
            return
        self._workers = self._workers or self._connect()
        # Sorted, prompts that begin alike go to the same replica's prefix cache.
        asked, share = sorted(set(batch)), len(self._workers)
        size = math.ceil(len(asked) / share / math.ceil(len(asked) / share / _LARGEST_PIECE))
        pieces = (asked[start : start + size] for start in range(0, len(asked), size))
        try:
            yield from self._serve(method, deque(_Piece(dict.fromkeys(own)) for own in pieces))
        finally:
            for worker in self._workers:
                if worker.piece is not None and worker.piece.asked:
                    self._dismiss(worker)
                worker.piece, worker.failed_starts = None, 0

    def _serve(self, method: str, waiting: deque[_Piece]) -> Iterator[dict[Any, Any]]:
        """Only a replica that has just answered gets work, so a piece is blamed only fairly."""
        errors = self._ray.exceptions
        calls = {self._greet(worker): worker for worker in self._workers}
        idle: list[_Worker] = []
        while waiting or any(worker.piece for worker in self._workers):
            while waiting and idle:
                worker = idle.pop()
                worker.piece = waiting.popleft()
                calls[worker.actor.answer.remote(method, list(worker.piece.asked))] = worker
            call = self._next(calls)
            worker = calls.pop(call)
            try:
                if worker.piece is None:
                    self._check(self._ray.get(call))
                    worker.failed_starts = 0
                elif (sent := next(call, None)) is not None:
                    replies, notices = self._ray.get(sent)
                    left = [each for each in worker.piece.asked if each not in replies]
                    worker.piece = _Piece(
                        dict.fromkeys(left), 0 if replies else worker.piece.deaths
                    )
                    calls[call] = worker
                    self._tell(notices)
                    yield replies
                    continue
                worker.piece = None
                idle.append(worker)
            except errors.RayTaskError as error:
                if isinstance(error.cause, InputError | StoppedError):
                    raise error.cause from None
                raise
            except errors.RayError as error:
                self._bury(worker, waiting, error)
                calls[self._greet(worker)] = worker

    def _connect(self) -> list[_Worker]:
        self._connection.close()
        self._ray = self._connection.enter_context(connection(self._address))
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        if self._gpus is None:
            self._gpus = int(any(node.get("GPU") for node in nodes))
        needs = {kind: n for kind, n in {"CPU": self._cpus, "GPU": self._gpus}.items() if n}
        fits = [[node.get(kind, 0) / n + 1e-9 for kind, n in needs.items()] for node in nodes]
        room = sum(int(min(fit, default=self._replicas)) for fit in fits)
        # Only a cluster elsewhere can grow.
        count = self._replicas if self._address else min(room, self._replicas)
        if not count:
            raise InputError(f'{self._no_room()}. Lower the engine\'s "cpus" or "gpus".')
        if room < self._replicas:
            notice(f"The Ray cluster has room for {room} of {self._replicas} replicas at present.")
        return [_Worker() for _ in range(count)]

    def _greet(self, worker: _Worker) -> Any:
        if worker.actor is None:
            actor = self._ray.remote(num_cpus=self._cpus, num_gpus=self._gpus)(_Replica)
            worker.actor = actor.remote(self._make)
        return worker.actor.revision.remote()

    def _next(self, calls: Mapping[Any, _Worker]) -> Any:
        """The first call with news. A replica at work may take any time; one to come may not."""
        working = any(worker.piece for worker in self._workers)
        ready, _ = self._ray.wait(list(calls), timeout=None if working else self._patience)
        if not ready:
            raise StoppedError(
                f"{self._no_room()}, after {self._patience:g} s. Free or add nodes, or lower the "
                'engine\'s "cpus" or "gpus", and run the same command to resume.'
            )
        return ready[0]

    def _check(self, revision: str) -> None:
        if revision != self.revision:
            raise InputError(
                f'A replica has revision {revision} of "{self.name}", and this machine has '
                f'{self.revision}. Set "revision" in the study to a commit, or keep a model\'s '
                "folder on a disk that all the machines share."
            )

    def _bury(self, worker: _Worker, waiting: deque[_Piece], error: Exception) -> None:
        """Put a dead replica's work back, unless it has been the death of too many."""
        piece, worker.piece = worker.piece, None
        self._dismiss(worker)
        if piece is None:
            worker.failed_starts += 1
        elif piece.asked:
            piece.deaths += 1
            waiting.append(piece)
        if (piece.deaths if piece else worker.failed_starts) >= _DEATHS:
            when = f"on the same {len(piece.asked)} prompts" if piece else "as they started"
            raise StoppedError(
                f'{_DEATHS} replicas of "{self.name}" in a row died {when} ({cause_of(error)}). '
                "Check that each machine has the memory and the packages, and run the same "
                "command to resume."
            ) from error
        if piece is not None:
            self._tell([f'A replica of "{self.name}" died. It is restarted, and nothing is lost.'])

    def _dismiss(self, worker: _Worker) -> None:
        if worker.actor is not None:
            self._ray.kill(worker.actor)
            worker.actor = None

    def _tell(self, notices: Sequence[str]) -> None:
        for message in notices:
            if message not in self._told:
                self._told.add(message)
                notice(message)

    def _no_room(self) -> str:
        needs = f"{self._cpus:g} CPUs and {self._gpus:g} GPUs"
        return f'The Ray cluster has no room for a replica of "{self.name}", which needs {needs}'
