"""Float64 for eager calls, without touching JAX's global settings."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax


def is_traced(*trees: Any) -> bool:
    """Whether any value belongs to a caller's `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_staged(*trees: Any) -> bool:
    """Whether JAX work on these values would be traced, as it is for constants under `jit`."""
    return is_traced(*trees) or is_traced(_probe())


@contextlib.contextmanager
def float64() -> Iterator[None]:
    """Compute in double precision. Results must leave the block as NumPy arrays."""
    with jax.enable_x64(True):
        yield


@jax.jit
def _probe() -> bool:
    return True
