"""Running one function over a batch: in blocks of a fixed shape, on every device."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from meanfield.kernels.tracing import float64

_CPU_BLOCK = 16
_NUMBERS_PER_ACCELERATOR = 2**27


class Batched:
    """`function(shared, member)` for any number of members, in float64, compiled once.

    A CPU takes a block's members one after another, which keeps each one's tables in its cache
    and gives each its own number of steps. An accelerator takes them side by side.

    Args:
        function: Its identity is the key to its compiled code, so define it once.
        shared: What all members read. Anything static belongs in an equinox module's fields.
        size: Roughly how many numbers one member holds at once.
        shard: Split the members over all devices, those of other hosts included. Every process
            must then make the same calls, and each gets all the results.
        vectorise: Take members side by side on a CPU too, because they share work.
    """

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        shared: Any,
        *,
        size: int,
        shard: bool,
        vectorise: bool = False,
    ) -> None:
        on_cpu = jax.default_backend() == "cpu"
        devices = tuple(jax.devices() if shard else jax.local_devices()[:1])
        vectorise = vectorise or not on_cpu
        most = _CPU_BLOCK if on_cpu else 1024 if shard else 32
        fits = 2 ** max(0, (_NUMBERS_PER_ACCELERATOR // (8 * size)).bit_length() - 1)
        self._block = min(most, fits)
        self._threads = min(_cores(), fits) if on_cpu and len(devices) == 1 else 1
        self._mesh = Mesh(np.array(devices), ("batch",))
        self._program = _program(function, self._mesh, self._block, vectorise)
        with float64():
            self._shared = self._place(shared, PartitionSpec())

    def __call__(self, members: Any, keep: Callable[[Any], Any] = lambda result: result) -> Any:
        """The results, stacked as NumPy arrays. `keep` trims each block's before that."""
        leaves, structure = jax.tree.flatten(members)
        total, step = len(leaves[0]), self._block * self._mesh.size
        if self._threads > 1 and total > 4:
            step = min(step, -(-total // self._threads))

        def run(first: int) -> Any:
            return keep(self._run(structure, leaves, first, min(step, total - first)))

        starts = range(0, total, step)
        if len(starts) == 1:
            return run(0)
        if self._threads == 1:
            parts = [run(first) for first in starts]
        else:
            # An empty block compiles the code, if need be, so that the threads do not all do so.
            self._run(structure, leaves, 0, 0)
            with ThreadPoolExecutor(self._threads) as pool:
                parts = list(pool.map(run, starts))
        return jax.tree.map(lambda *blocks: np.concatenate(blocks), *parts)

    def _run(self, structure: Any, leaves: list[np.ndarray], first: int, count: int) -> Any:
        # Members are dealt out like cards, so that a short block still uses every device.
        devices = self._mesh.size
        seats = np.arange(devices * self._block).reshape(self._block, devices).T
        rows = first + seats.ravel().clip(max=max(count - 1, 0))
        block = ((seats < count).sum(1), structure.unflatten([leaf[rows] for leaf in leaves]))
        with float64():
            if devices > 1:
                block = self._place(block, PartitionSpec("batch"))
            results = self._program(self._shared, *block)
            order = np.argsort(seats.ravel())[:count]
            return jax.tree.map(lambda result: np.asarray(result)[order], results)

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        if self._mesh.size == 1:
            return jax.device_put(tree, self._mesh.devices[0])
        sharding = NamedSharding(self._mesh, spec)
        arrays = jax.tree.map(np.asarray, tree)
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), arrays
        )


def take(tree: Any, rows: Any) -> Any:
    """Some members of a batch."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


@cache
def _program(function: Callable[[Any, Any], Any], mesh: Mesh, block: int, vectorise: bool) -> Any:
    traced_once = jax.jit(function)

    def on_one_device(shared: Any, count: Any, members: Any) -> Any:
        if vectorise:
            return jax.vmap(function, in_axes=(None, 0))(shared, members)

        def fill(i: Any, results: Any) -> Any:
            result = traced_once(shared, take(members, i))
            return jax.tree.map(lambda stack, one: stack.at[i].set(one), results, result)

        shapes = traced_once.eval_shape(shared, take(members, 0))
        empty = jax.tree.map(lambda one: jnp.zeros((block, *one.shape), one.dtype), shapes)
        return jax.lax.fori_loop(0, count[0], fill, empty)

    if mesh.size == 1:
        return jax.jit(on_one_device)
    whole, split = PartitionSpec(), PartitionSpec("batch")
    sharded = jax.shard_map(
        on_one_device, mesh=mesh, in_specs=(whole, split, split), out_specs=split, check_vma=False
    )
    return jax.jit(sharded, out_shardings=NamedSharding(mesh, whole))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
