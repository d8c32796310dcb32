"""The neural kernel: a logit whose utilities a small network corrects.

A question's embedding e adds `weights` @ (e − `mean`) to the network's bias. So the dynamics
never see it, and the kernel's `effects` record it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from meanfield.data.clocks import ClockName
from meanfield.data.errors import InputError, suggestion
from meanfield.data.tables.cells import label
from meanfield.kernels import choice, terms
from meanfield.kernels.arguments import as_counts, as_notes, floats
from meanfield.kernels.base import MALFORMED, AbstractKernel
from meanfield.kernels.logit import Logit
from meanfield.kernels.network import Network, as_inputs, as_network, input_values, shares
from meanfield.kernels.terms import Traits
from meanfield.kernels.tracing import Numbers, library


class Neural(AbstractKernel):
    """An agent picks each state with the softmax of Σ coefficient × term + network(inputs).

    If it was fitted with embeddings, the kernel itself is that of the mean embedding.

    Args:
        states: The states' names.
        coefficients: The logit's, as for `Logit`.
        inputs: What the network reads: `from=T`, `share[T]`, `log_degree`, `u` or a trait.
        network: Its arrays `weights`, `bias` and `output`.
        **notes: As for `Logit`.
    """

    kind: ClassVar[str] = "neural"
    states: tuple[str, ...] = eqx.field(static=True)
    logit: Logit
    inputs: tuple[str, ...] = eqx.field(static=True)
    network: Network
    clock: ClockName | None = eqx.field(static=True)
    initial: AbstractKernel | None
    _notes: str = eqx.field(static=True)

    def __init__(
        self,
        states: Sequence[str],
        coefficients: Mapping[str, Any],
        inputs: Sequence[str],
        network: Network | Mapping[str, Any],
        **notes: Any,
    ) -> None:
        self.logit = Logit(states, coefficients)
        self.states = self.logit.states
        self.inputs = as_inputs(inputs, self.states)
        sizes = len(self.inputs), len(self.states), self.logit.batch_shape
        self.network = as_network(network, *sizes)
        self.clock, self.initial, self._notes = as_notes(self.states, **notes)

    def utilities(
        self,
        counts: Float[ArrayLike, "row state"],
        u: ArrayLike = 0.0,
        traits: Traits | None = None,
    ) -> Float[Numbers, "*draw row from to"]:
        """The logit's utilities plus the network's."""
        numbers, k = self.numeric_traits({} if traits is None else traits), len(self.states)
        xp = library(self.logit, self.network, counts, u, numbers)
        heard = as_counts(counts, k, xp)
        x = input_values(self.inputs, self.states, heard, u, numbers, xp)
        network = Network(*map(xp.asarray, self.network))
        extra = network(x.reshape(len(x), heard.size), xp)
        extra = extra.reshape(*self.batch_shape, k, *heard.shape)
        return self.logit.utilities(counts, u, numbers) + xp.swapaxes(extra, -1, -3)

    def probabilities(
        self,
        counts: Float[ArrayLike, "row state"],
        u: ArrayLike = 0.0,
        traits: Traits | None = None,
    ) -> Float[Numbers, "*draw row from to"]:
        return choice.probabilities(self.utilities(counts, u, traits), axis=-1)

    def numeric_traits(self, traits: Traits) -> dict[str, Any]:
        read = [name for name in self.inputs if name not in shares(self.states)]
        return terms.numeric_traits([*self.logit.coefficients, *read], self.states, traits)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.network.bias.shape[:-1]

    def bare(self) -> "Neural":
        return Neural(self.states, self.logit.coefficients, self.inputs, self.network)

    def for_question(self, question: object) -> "Neural":
        """The kernel of a question that it was fitted on. Without embeddings, all are alike."""
        if self.effects is None:
            return self
        name, known = label(question), self._embedding()["questions"]
        if name not in known:
            raise InputError(
                f'the kernel has no question "{name}". {suggestion(name, known)} '
                "For a new question, use for_embedding."
            )
        return self._shifted(lambda effects: effects["questions"][name])

    def for_embedding(self, embedding: Float[ArrayLike, "*question dimension"]) -> "Neural":
        """The kernel of any question, from its embedding. Several give a batch."""
        size = len(self._embedding()["mean"])
        vectors = floats(embedding)
        if vectors.ndim > 2 or vectors.shape[-1:] != (size,) or not np.isfinite(vectors).all():
            raise InputError(
                f"embedding must be {size} finite numbers, or a row of them for each question. "
                "Make it in the same way as those that the kernel was fitted with."
            )
        return self._shifted(lambda e: (vectors - e["mean"]) @ np.transpose(e["weights"]))

    def over_questions(self) -> tuple["Neural", np.ndarray]:
        """A batch with the kernel of each question that it was fitted on, and their weights."""
        if self.effects is None:
            return jax.tree.map(lambda x: np.asarray(x)[None], self), np.ones(1)
        count = len(self._embedding()["questions"])
        return self._shifted(lambda e: list(e["questions"].values())), np.full(count, 1 / count)

    def _rule(self) -> dict[str, Any]:
        network = {name: np.asarray(part).tolist() for name, part in self.network._asdict().items()}
        return {**self.logit._rule(), "inputs": list(self.inputs), "network": network}

    def __repr__(self) -> str:
        body = f"terms={list(self.logit.coefficients)}, inputs={list(self.inputs)}"
        body += f", units={self.network.bias.shape[-1]}"
        body += f", batch_shape={self.batch_shape}" if self.batch_shape else ""
        body += f", clock={self.clock!r}" if self.clock else ""
        return f"Neural(states={list(self.states)}, {body})"

    def _embedding(self) -> dict[str, Any]:
        if (effects := self.effects) is None:
            raise InputError(
                "this kernel does not read embeddings. Fit it with embeddings=, and start from the "
                "kernel that the fit returns."
            )
        if effects["kind"] != "embedding" or len(effects["weights"]) != self.network.bias.shape[-1]:
            raise InputError(MALFORMED)
        return effects

    def _reads(self) -> tuple[list[str], int]:
        """The questions, and the length of an embedding."""
        effects = self._embedding()
        return [*effects["questions"]], len(effects["mean"])

    def _shifted(self, addition: Callable[[dict[str, Any]], Any]) -> "Neural":
        """The kernel with an addition to its bias, and without the effects that this uses up."""
        bias = self.network.bias + np.asarray(addition(self._embedding()))
        coefficients, network = jax.tree.map(
            lambda x: np.broadcast_to(x, bias.shape[:-1] + np.shape(x)),
            (self.logit.coefficients, self.network),
        )
        notes = self.notes() | {"effects": None}
        if isinstance(self.initial, Neural):
            if self.initial._reads() != self._reads():
                raise InputError(MALFORMED)
            notes["initial"] = self.initial._shifted(addition)
        return Neural(self.states, coefficients, self.inputs, network._replace(bias=bias), **notes)
