"""The small network inside a neural kernel, and its inputs."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from meanfield.data.errors import InputError
from meanfield.kernels import terms
from meanfield.kernels.terms import Traits
from meanfield.kernels.tracing import Numbers, full_precision, is_traced


class Network(NamedTuple):
    """One layer of tanh units. It is smooth and bounded, so it extrapolates by levelling off."""

    weights: Float[Numbers, "*draw unit input"]
    bias: Float[Numbers, "*draw unit"]
    output: Float[Numbers, "*draw state unit"]

    @full_precision()
    def __call__(
        self, x: Float[Numbers, "input row"], xp: ModuleType
    ) -> Float[Numbers, "*draw state row"]:
        return self.output @ xp.tanh(self.weights @ x + self.bias[..., None])


def as_network(given: Any, inputs: int, states: int, batch: tuple[int, ...]) -> Network:
    """Check a network, given as one or as a mapping of its arrays."""
    try:
        network = Network(**given) if isinstance(given, Mapping) else Network(*given)
        if not is_traced(network):
            network = Network(*(np.array(part, dtype=float) for part in network))
    except (TypeError, ValueError, OverflowError):
        raise InputError('network must have the arrays "weights", "bias" and "output".') from None
    units = network.bias.shape[-1:] or (1,)
    wanted = [(*batch, *units, inputs), (*batch, *units), (*batch, states, *units)]
    if (shapes := [part.shape for part in network]) != wanted:
        raise InputError(
            f"the network's weights, bias and output have shapes {shapes}. For {inputs} inputs "
            f"and {states} states, give {wanted}."
        )
    if not is_traced(network) and not all(np.isfinite(part).all() for part in network):
        raise InputError("the network has blank or infinite weights. Fit it again.")
    return network


def as_inputs(inputs: Sequence[str], states: Sequence[str]) -> tuple[str, ...]:
    """Check the names of a network's inputs."""
    if isinstance(inputs, str | Mapping) or not np.iterable(inputs):
        raise InputError(f'inputs is {inputs!r}. Give a list, such as ["from=T", "share[T]", "u"].')
    terms.check_terms(inputs, states)
    for name in inputs:
        if any(factor.by_state for factor in terms.parse(name)):
            raise InputError(
                f'the input "{name}" depends on the candidate state. Name the state, as in '
                f'"share[{states[0]}]".'
            )
    return tuple(inputs)


def shares(states: Sequence[str]) -> list[str]:
    """The inputs for the fraction of heard neighbours in each state."""
    return [f"share[{state}]" for state in states]


def input_values(
    inputs: Sequence[str], states: Sequence[str], heard: Any, u: Any, traits: Traits, xp: ModuleType
) -> Float[Numbers, "input from row"]:
    """The inputs for neighbour counts [state, row]. The rest is as in `terms.feature`."""
    fractions = terms.feature("share", states, heard, u, traits, xp)[0]
    known = {**traits, **dict(zip(shares(states), fractions, strict=True))}
    values = [terms.feature(name, states, heard, u, known, xp)[:, 0] for name in inputs]
    if not values:
        return xp.zeros((0, *heard.shape))
    return xp.stack([xp.broadcast_to(value, heard.shape) for value in values])
