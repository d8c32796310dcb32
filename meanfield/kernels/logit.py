"""The multinomial logit kernel."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from meanfield.data.clocks import ClockName
from meanfield.data.errors import InputError
from meanfield.kernels import choice, terms
from meanfield.kernels.arguments import as_counts, as_notes, as_states
from meanfield.kernels.coefficients import AbstractLogit, as_batch, as_coefficients, plain
from meanfield.kernels.options import MALFORMED, OptionLogit
from meanfield.kernels.terms import Traits
from meanfield.kernels.tracing import Numbers, library

_MANY_TERMS, _MANY_ROWS = 16, 32


class Logit(AbstractLogit):
    """An agent picks each state with the softmax of its utility, Σ coefficient × term.

    Args:
        states: The states' names. The last is the baseline.
        coefficients: A number for each term, such as `{"stay": 1.0, "to=T*u": 0.8}`. Arrays
            with one axis make a batch of kernels.
        clock: The clock the kernel was fitted on, which becomes its default.
        initial: A logit on traits and u for an agent's first answer.
        effects: How questions differ from the median question.
        covariance: Of the estimates, as `{"terms": [...], "matrix": [[...]]}`.
        ranges: The `[low, high]` of u and of the degree in the data behind the fit.
        provenance: Where the kernel came from.
        options: How the same agents choose among real options, which forecasts and plans then run.
            A function that gives it is called when it is needed.
            A kernel with other coefficients, as from `replace`, has none.
    """

    kind: ClassVar[str] = "logit"
    states: tuple[str, ...] = eqx.field(static=True)
    coefficients: Mapping[str, Any]
    clock: ClockName | None = eqx.field(static=True)
    initial: "Logit | None"
    _notes: str = eqx.field(static=True)

    def __init__(
        self,
        states: Sequence[str],
        coefficients: Mapping[str, Any],
        *,
        clock: str | None = None,
        initial: "Logit | None" = None,
        effects: Mapping[str, Any] | None = None,
        covariance: Mapping[str, Any] | None = None,
        ranges: Mapping[str, Any] | None = None,
        provenance: Mapping[str, Any] | None = None,
        options: OptionLogit | Callable[[], OptionLogit | None] | None = None,
    ) -> None:
        self.states = as_states(states)
        # No field, so that JAX neither compares it nor keeps it when it changes coefficients.
        vars(self)["_options"] = options
        if isinstance(options, OptionLogit) and not options.is_over(self.states):
            raise InputError(MALFORMED)
        (self.coefficients,) = as_batch(as_coefficients(coefficients, self.states))
        self.clock, self.initial, self._notes = as_notes(
            self.states,
            clock=clock,
            initial=initial,
            effects=effects,
            covariance=covariance,
            ranges=ranges,
            provenance=provenance,
        )

    @property
    def options(self) -> OptionLogit | None:
        own = None if self.batch_shape else vars(self).get("_options")
        return own() if callable(own) else own

    def utilities(
        self,
        counts: Float[ArrayLike, "row state"],
        u: ArrayLike = 0.0,
        traits: Traits | None = None,
    ) -> Float[Numbers, "*draw row from to"]:
        """Σ coefficient × term, and −∞ for a state that is not available."""
        utilities, xp = self._utilities(counts, u, traits)
        return xp.moveaxis(utilities, -1, -3)

    def probabilities(
        self,
        counts: Float[ArrayLike, "row state"],
        u: ArrayLike = 0.0,
        traits: Traits | None = None,
    ) -> Float[Numbers, "*draw row from to"]:
        utilities, xp = self._utilities(counts, u, traits)
        return xp.moveaxis(choice.probabilities(utilities, axis=-2), -1, -3)

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.coefficients)

    def with_parameters(self, parameters: Mapping[str, Any], **notes: Any) -> Self:
        return type(self)(self.states, parameters, **notes)

    def _rule(self) -> dict[str, Any]:
        return {"coefficients": plain(self.coefficients)}

    def __repr__(self) -> str:
        return self._describe()

    def _utilities(self, counts: Any, u: Any, traits: Traits | None) -> tuple[Any, Any]:
        """The utilities [*draw, from, to, row], and the array library that they are in."""
        numbers = self.numeric_traits({} if traits is None else traits)
        xp = library(self.coefficients, counts, u, numbers)
        k = len(self.states)
        heard = as_counts(counts, k, xp)
        if xp is jnp and len(self.coefficients) > _MANY_TERMS and heard.shape[1] > _MANY_ROWS:
            weights = self._gathered(u)
        else:
            own = self.coefficients.items()
            weights = {term: xp.asarray(x)[..., None, None, None] for term, x in own}
        total = xp.zeros((*self.batch_shape, 1, 1, 1))
        for term, weight in weights.items():
            total = total + weight * terms.feature(term, self.states, heard, u, numbers, xp)
        total = xp.where(terms.available(self.states, numbers, xp), total, -xp.inf)
        return xp.broadcast_to(total, (*self.batch_shape, k, k, heard.shape[1])), xp

    def _gathered(self, u: Any) -> dict[str, Any]:
        """One weight [*draw, from, to, 1] for all terms that vary alike from row to row.

        It takes a few operations on all the terms at once, since each must be traced and compiled.
        """
        k, parts = len(self.states), [terms.by_row(t, not jnp.ndim(u)) for t in self.coefficients]
        of_states, of_u, of_rows = zip(*parts, strict=True)
        weights = jnp.stack([*self.coefficients.values()], -1)
        if any(of_u):
            weights = weights * terms.of_control(of_u, u, jnp)
        masks = [
            np.ones((k, k, 1)) * terms.feature(term, self.states, np.zeros((k, 1)), 0.0, {})
            for term in of_states
        ]
        sums, place = np.unique(of_rows, return_inverse=True)
        each = weights[..., None, None, None] * np.array(masks)
        # XLA cannot fuse a product of matrices, and so does not compute it again for every row.
        once = jnp.tensordot(np.eye(len(sums))[place], each, (0, -4), precision="highest")
        return dict(zip(sums.tolist(), once, strict=True))
