"""The precision of eager and of traced calls, without touching JAX's global settings."""

import contextlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Numbers: TypeAlias = np.ndarray | jax.Array
"""An array of whichever library `library` picks: NumPy's when eager, and JAX's when traced."""


def is_traced(*trees: Any) -> bool:
    """Whether any value belongs to a caller's `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def library(*trees: Any) -> ModuleType:
    """`jax.numpy` if any value is traced, and otherwise NumPy, which has nothing to compile."""
    return jnp if is_traced(*trees) else np


def is_staged(*trees: Any) -> bool:
    """Whether JAX work on these values would be traced, as it is for constants under `jit`."""
    return is_traced(*trees) or is_traced(_probe())


@contextlib.contextmanager
def float64() -> Iterator[None]:
    """Compute in double precision. Results must leave the block as NumPy arrays."""
    with jax.enable_x64(True):
        yield


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """For what is traced in a caller's float32, whose matrix products a GPU rounds to 3 digits."""
    with jax.default_matmul_precision("highest"):
        yield


@jax.jit
def _probe() -> bool:
    return True


def stored(values: Any) -> Any:
    """The same, which XLA will compute once. It repeats any work but a division for each use."""
    if not is_traced(values):
        return values
    return values / jax.lax.optimization_barrier(jnp.ones(values.shape, values.dtype))
