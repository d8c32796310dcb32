"""Copies of an engine on a Ray cluster, behind the same interface."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from collect.engines.base import Engine, Reply, Request, Sample, Scores, Wrapper
from collect.engines.cluster import connection
from collect.engines.pool import Pool, no_room
from meanfield.data.errors import InputError, notice


class RayEngine(Wrapper):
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
        super().__init__(make())
        self._make = make
        self._replicas, self._address, self._patience = replicas, address, patience
        self._cpus, self._gpus = cpus, gpus
        self._pool: Pool | None = None
        self._open = contextlib.ExitStack()

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        return self._share("score", requests)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        return self._share("generate", samples)

    def close(self) -> None:
        """End the replicas, and a cluster that was started for them."""
        self._pool = None
        self._open.close()
        self.engine.close()

    def _share(self, method: str, batch: Sequence[Any]) -> Iterator[dict[Any, Any]]:
        if not batch:
            return
        if self._pool is None:
            with contextlib.ExitStack() as opened:
                self._pool = self._make_pool(opened.enter_context(connection(self._address)))
                opened.callback(self._pool.close)
                self._open = opened.pop_all()
        yield from self._pool.share(method, batch)

    def _make_pool(self, ray: ModuleType) -> Pool:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpus = any(node.get("GPU") for node in nodes) if self._gpus is None else self._gpus
        needs = {"CPU": float(self._cpus), "GPU": float(gpus)}
        # The small addition keeps 0.3 / 0.1 from being rounded down to 2.
        fits = [[node.get(k, 0) / n + 1e-9 for k, n in needs.items() if n] for node in nodes]
        room = sum(int(min(fit, default=self._replicas)) for fit in fits)
        # Only a cluster elsewhere can grow.
        count = self._replicas if self._address else min(room, self._replicas)
        if not count:
            raise InputError(f'{no_room(self.name, needs)}. Lower the engine\'s "cpus" or "gpus".')
        if room < self._replicas:
            notice(f"The Ray cluster has room for {room} of {self._replicas} replicas at present.")
        return Pool(ray, self._make, self.engine, count, needs, self._patience)
