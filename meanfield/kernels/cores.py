"""Sharing independent pieces of work among the processor's cores."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import jax

from meanfield.kernels.devices import chosen_device

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shared_out(work: Callable[[Item], Result], items: Sequence[Item], most: int) -> list[Result]:
    """Map over `items` on at `most` so many threads, each taking the next that is left."""
    results, waiting, device = {}, deque(enumerate(items)), chosen_device()

    def drain() -> None:
        try:
            while True:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                with jax.default_device(device):
                    results[place] = work(item)
        finally:
            # An error or an interrupt on one thread stops the others too.
            waiting.clear()

    # The context holds such settings as NumPy's `errstate`.
    helpers = range(min(most, cores(), len(items)) - 1)
    others = [_pool().submit(copy_context().run, drain) for _ in helpers]
    try:
        drain()
    finally:
        # One that has not begun has nothing left to do, and may be queued behind this caller.
        begun = wait([other for other in others if not other.cancel()]).done
    for other in begun:
        other.result()
    return [results[place] for place in range(len(items))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores())
