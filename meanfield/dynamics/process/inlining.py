"""Having XLA make one function of machine code from a loop of small operations.

On a CPU it dispatches each operation of a loop on its own unless the loop is tiny, and an update
then takes twenty times as long. The mark set here is the one that it gives to tiny loops.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, jaxprs_in_params
from jaxtyping import PyTree

from meanfield.kernels.devices import is_on_cpu

# XLA fails on a marked call with anything that it leaves to a library, such as a matrix product.
_PLAIN = """
    abs add and broadcast_in_dim clamp concatenate convert_element_type div dynamic_slice
    dynamic_update_slice eq exp gather ge gt integer_pow iota is_finite jit le le_to log log1p lt
    lt_to max min mul ne neg not or rem reshape rev round scan select_n shift_left
    shift_right_arithmetic shift_right_logical sign slice split squeeze stack stop_gradient sub
    transpose unstack while xor custom_jvp_call
"""
_REDUCTIONS, _SHORT = ("argmax", "reduce_and", "reduce_max", "reduce_or", "reduce_sum"), 64


def as_one_kernel(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`function(*arguments)`, in one piece if it has only plain operations."""
    if not is_on_cpu():
        return function(*arguments)
    arrays, rest = eqx.partition(arguments, lambda x: eqx.is_array(x) and x.size > 0)

    # XLA aborts on a marked call with an argument that it does not read, so each is read.
    @jax.jit
    def reading_all(arrays: PyTree) -> tuple[PyTree, PyTree]:
        fresh = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype) if eqx.is_array(x) else x, rest)
        read = sum(jnp.ravel(x)[0].astype(float) for x in jax.tree.leaves(arrays))
        return function(*eqx.combine(arrays, fresh)), read

    # `vmap` would turn writes into scatters, and copy all that a loop of uneven length carries.
    @sequential_vmap
    def call(arrays: PyTree) -> PyTree:
        made = reading_all(arrays)
        if _is_plain(reading_all.trace(arrays).jaxpr.jaxpr):
            made = set_xla_metadata(made, xla_cpu_small_call="true", inlineable="false")
        return jax.lax.optimization_barrier(made)[0]

    return call(arrays)


def _is_plain(program: Jaxpr) -> bool:
    plain = set(_PLAIN.split())
    for step in program.eqns:
        name = step.primitive.name
        is_short = name in _REDUCTIONS and getattr(step.invars[0].aval, "size", 0) <= _SHORT
        if not (name in plain or is_short):
            return False
        if not all(map(_is_plain, jaxprs_in_params(step.params))):
            return False
    return True
