"""Running one function over a batch: in blocks of a fixed shape, on every device."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import PyTreeDef
from jaxtyping import Array, PyTree

from meanfield.kernels.cores import cores, shared_out
from meanfield.kernels.devices import chosen_device, compiler_options, is_on_cpu
from meanfield.kernels.tracing import float64

_CPU_BLOCK = 16
_NUMBERS_PER_ACCELERATOR, _LARGE = 2**27, 2**22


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
        function: Callable[[PyTree, PyTree], PyTree],
        shared: PyTree,
        *,
        size: int,
        shard: bool,
        vectorise: bool = False,
    ) -> None:
        on_cpu, self._chosen = is_on_cpu(), chosen_device()
        usual = jax.devices() if shard else jax.local_devices()[:1]
        devices = [self._chosen] if self._chosen else usual
        vectorise = vectorise or not on_cpu
        most = _CPU_BLOCK if on_cpu else 1024 if shard else 32
        fits = 2 ** max(0, (_NUMBERS_PER_ACCELERATOR // (8 * size)).bit_length() - 1)
        self._block = min(most, fits)
        self._threads = min(cores(), fits) if on_cpu and len(devices) == 1 else 1
        self._mesh = Mesh(np.array(devices), ("batch",))
        self._key = (function, self._mesh, self._block, vectorise, size > _LARGE)
        with float64():
            self._shared, self._structure = jax.tree.flatten(self._place(shared, PartitionSpec()))

    def __call__(
        self, members: PyTree, keep: Callable[[PyTree], PyTree] = lambda result: result
    ) -> PyTree:
        """The results, stacked as NumPy arrays. `keep` trims each block's before that."""
        leaves, structure = jax.tree.flatten(members)
        program = _program(*self._key, self._structure, _Packing.of(structure, leaves, skip=1))
        total, step = len(leaves[0]), self._block * self._mesh.size
        if self._threads > 1 and total > 3:
            step = min(step, -(-total // self._threads))

        def run(first: int) -> PyTree:
            return keep(self._run(program, [leaf[first : first + step] for leaf in leaves]))

        if total <= step:
            return run(0)
        parts = shared_out(run, range(0, total, step), self._threads)
        return jax.tree.map(lambda *blocks: np.concatenate(blocks), *parts)

    def _run(self, program: Callable, leaves: list[np.ndarray]) -> PyTree:
        # Members are dealt out like cards, so that a short block still uses every device.
        count, devices = len(leaves[0]), self._mesh.size
        seats = np.arange(devices * self._block).reshape(self._block, devices).T
        rows = np.concatenate([leaf.reshape(count, -1) for leaf in leaves], axis=1, dtype=float)
        block = (seats < count).sum(1), rows[np.minimum(seats.ravel(), count - 1)]
        with float64(), jax.default_device(self._chosen):
            if devices > 1:
                block = self._place(block, PartitionSpec("batch"))
            packed = program(self._shared, *block)
        filled = np.asarray(packed.rows)[np.argsort(seats.ravel())[:count]]
        return packed.layout.unpack(filled)

    def _place(self, tree: PyTree, spec: PartitionSpec) -> PyTree:
        # Copies, or JAX would reuse the float32 version that a caller's `jit` made of an array.
        arrays = jax.tree.map(np.array, tree)
        if self._mesh.size == 1:
            return jax.device_put(arrays, self._mesh.devices[0])
        sharding = NamedSharding(self._mesh, spec)
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), arrays
        )


def as_jax(tree: PyTree) -> PyTree:
    """With NumPy's arrays in the caller's precision, for use inside the caller's transformation."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf) if eqx.is_array_like(leaf) else leaf, tree)


def take(tree: PyTree, rows: object) -> PyTree:
    """Some members of a batch."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


class _Packing(NamedTuple):
    """How a tree of arrays lies in one row of floats.

    Passing each small array to the device and back would take longer than a short computation.
    """

    structure: PyTreeDef
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[np.dtype, ...]

    @classmethod
    def of(cls, structure: PyTreeDef, leaves: list[PyTree], skip: int = 0) -> "_Packing":
        return cls(structure, tuple(x.shape[skip:] for x in leaves), tuple(x.dtype for x in leaves))

    def unpack(self, rows: Array) -> PyTree:
        leaves, stop = [], 0
        for shape, dtype in zip(self.shapes, self.dtypes, strict=True):
            start, stop = stop, stop + math.prod(shape)
            leaf = rows[..., start:stop].reshape(rows.shape[:-1] + shape)
            leaves.append(leaf.astype(dtype, copy=False))
        return self.structure.unflatten(leaves)


class _Packed(eqx.Module):
    rows: Array
    layout: _Packing = eqx.field(static=True)


@cache
def _program(
    function: Callable,
    mesh: Mesh,
    block: int,
    vectorise: bool,
    is_large: bool,
    shared_structure: PyTreeDef,
    layout: _Packing,
) -> PyTree:
    @jax.jit
    def one(shared: list[PyTree], row: Array) -> _Packed:
        result = function(shared_structure.unflatten(shared), layout.unpack(row))
        leaves, structure = jax.tree.flatten(result)
        row = jnp.concatenate([leaf.ravel() for leaf in leaves], dtype=float)
        return _Packed(row, _Packing.of(structure, leaves))

    def on_one_device(shared: list[PyTree], count: Array, rows: Array) -> _Packed:
        if vectorise:
            return jax.vmap(one, in_axes=(None, 0))(shared, rows)
        sample = one.eval_shape(shared, rows[0])

        # The next row is fetched a turn ahead. Fetched where it is used, XLA would fold that
        # into every loop that reads a coefficient, and could then vectorise none of them.
        def fill(i: Array, now: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
            results, row = now
            results = jax.lax.dynamic_update_index_in_dim(results, one(shared, row).rows, i, 0)
            return results, rows[(i + 1) % block]

        empty = jnp.empty((block, sample.rows.size))
        return _Packed(jax.lax.fori_loop(0, count[0], fill, (empty, rows[0]))[0], sample.layout)

    options = compiler_options(mesh.devices[0].platform, is_large=is_large)
    if mesh.size == 1:
        return jax.jit(on_one_device, compiler_options=options)
    whole, split = PartitionSpec(), PartitionSpec("batch")

    # JAX 0.11 crashes on an empty array among the arguments, so those are made inside.
    def sharded(shared: list[PyTree], count: Array, rows: Array) -> _Packed:
        full, empty = eqx.partition(shared, lambda x: x.size > 0)

        def filled(full: list[PyTree], *own: Array) -> _Packed:
            made = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), empty)
            return on_one_device(eqx.combine(full, made), *own)

        return jax.shard_map(
            filled, mesh=mesh, in_specs=(whole, split, split), out_specs=split, check_vma=False
        )(full, count, rows)

    return jax.jit(sharded, out_shardings=NamedSharding(mesh, whole), compiler_options=options)
