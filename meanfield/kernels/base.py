"""What the dynamics may ask of a kernel."""

import abc
from typing import Any

import equinox as eqx
from jaxtyping import ArrayLike, Float

from meanfield.data.clocks import Clock
from meanfield.kernels.terms import Traits


class AbstractKernel(eqx.Module):
    """How one agent chooses its next state.

    A batch of kernels is one kernel whose arrays all have a leading axis.
    """

    states: eqx.AbstractVar[tuple[str, ...]]
    clock: eqx.AbstractVar[Clock | None]
    initial: eqx.AbstractVar["AbstractKernel | None"]

    @abc.abstractmethod
    def probabilities(
        self, counts: Float[ArrayLike, "row state"], u: Any = 0.0, traits: Traits | None = None
    ) -> Float[Any, "*draw row from to"]:
        """κ: the chance of each next state, for agents who hear `counts` neighbours per state."""

    @abc.abstractmethod
    def numeric_traits(self, traits: Traits) -> dict[str, Any]:
        """The traits this kernel reads, as numbers that `probabilities` accepts under `jit`."""

    @property
    @abc.abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """`()` for one kernel and `(draws,)` for a batch."""

    @abc.abstractmethod
    def bare(self) -> "AbstractKernel":
        """The choice rule alone, so that kernels which differ in their notes compile once."""
