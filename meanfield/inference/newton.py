"""Newton's method, by which every likelihood here is maximised.

The loop runs on the host, because a compiled one is compiled again for each shape of log, and a
report fits many logs that each take milliseconds. With optimistix's Newton or BFGS that is about a
second each time, and with optax's L-BFGS two. docs/benchmarks.md has the trial.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag, cho_factor, cho_solve
from threadpoolctl import ThreadpoolController

from meanfield.data.errors import SolverError

_EVALUATIONS, _PATIENCE = 300, 5
# With more parameters than this, it pays to try Cholesky's method before the eigenvalues.
_SMALL = 40
# With fewer than this, BLAS's threads wait for each other longer than they work: on busy cores,
# ten times as long.
_WORTH_THREADS = 1000
_POOLS = ThreadpoolController()


class Quadratic(NamedTuple):
    """A log-likelihood near one point. `information` is minus its Hessian."""

    value: Float[np.ndarray, "*batch"]
    gradient: Float[np.ndarray, "*batch parameter"]
    information: Float[np.ndarray, "*batch parameter parameter"]

    def with_prior(self, x: np.ndarray, precision: np.ndarray) -> "Quadratic":
        """Add independent normal priors, centred on zero."""
        return Quadratic(
            self.value - x**2 @ precision / 2,
            self.gradient - precision * x,
            self.information + np.diag(precision),
        )

    def times(self, weight: float) -> "Quadratic":
        return Quadratic(*(weight * own for own in self))

    def damped(self, longest: np.ndarray) -> "Quadratic":
        """With enough curvature that no step is much longer than `longest`, and the same top.

        The damping is Levenberg's, in proportion to the gradient, so it vanishes on the way.
        """
        steepest = np.abs(self.gradient * np.where(np.isfinite(longest), longest, 0)).max()
        values, vectors, size = _spectrum(self.information)
        concave = (vectors * size * values) @ (vectors * size).T
        return self._replace(information=concave + np.diag(steepest / longest**2))

    def newton(self) -> tuple[np.ndarray, np.ndarray]:
        """The step to the top, and what it would gain."""
        step = solve(self.information, self.gradient[..., None])[..., 0]
        return step, (self.gradient * step).sum(-1) / 2


class _Local(Protocol):
    """A tuple of arrays like `Quadratic`, which may have a cheaper way to its step."""

    @property
    def value(self) -> np.ndarray: ...
    def newton(self) -> tuple[np.ndarray, np.ndarray]: ...
    def __iter__(self) -> Iterator[np.ndarray]: ...


Objective = Callable[[np.ndarray], Quadratic]
Local = TypeVar("Local", bound=_Local)


def together(independent: Sequence[Quadratic]) -> Quadratic:
    """The sum of log-likelihoods that share no parameter."""
    values, gradients, informations = zip(*independent, strict=True)
    return Quadratic(np.sum(values), np.concatenate(gradients), block_diag(*informations))


def threads_for(parameters: int) -> contextlib.AbstractContextManager[object]:
    """A block in which BLAS has one thread, unless a problem of this size is worth more."""
    return _POOLS.limit(limits=1 if parameters < _WORTH_THREADS else None, user_api="blas")


def maximise(
    objective: Callable[[np.ndarray], Local],
    x: np.ndarray,
    *,
    tolerance: float | np.ndarray,
    error: float = 0.0,
    longest: float = np.inf,
) -> tuple[np.ndarray, Local]:
    """Climb from `x`, and return the top with the objective there.

    Args:
        objective: What to maximise. Leading axes of `x` are separate problems.
        x: The start.
        tolerance: The last step is the first that promises to gain less than this.
        error: How far off the objective's value may be. A step may seem to lose that much, and
            the search ends once its gains are lost in it.
        longest: How far one step may move each parameter.
    """
    with threads_for(x.shape[-1]):
        return _climb(objective, x, tolerance, error, longest)


def _climb(
    objective: Callable[[np.ndarray], Local],
    x: np.ndarray,
    tolerance: float | np.ndarray,
    error: float,
    longest: float,
) -> tuple[np.ndarray, Local]:
    here = objective(x)
    length = np.ones(np.shape(here.value))
    best = [here.value.sum()]
    for _ in range(_EVALUATIONS):
        step, gain = here.newton()
        promised = length * gain
        excess = (np.abs(step) / longest).max(-1, initial=1)
        trial = x + (length / excess)[..., None] * step
        # A step that overflows gives NaN, and is halved like any other that fails.
        with np.errstate(all="ignore"):
            there = objective(trial)
        is_better = there.value >= here.value - tolerance - error
        is_level = (promised < error) & (there.value <= here.value)
        x, *found = (
            np.where(is_better.T, new.T, old.T).T
            for new, old in zip((trial, *there), (x, *here), strict=True)
        )
        here, length = type(here)(*found), np.where(is_better, 1.0, length / 2)
        best.append(max(best[-1], here.value.sum()))
        is_stuck = len(best) > _PATIENCE and best[-1] - best[-1 - _PATIENCE] < error
        if is_stuck or ((promised < tolerance) | is_level).all():
            return x, here
    raise SolverError("the fit did not converge. Try fewer terms, or leave out question effects.")


def inverse(information: np.ndarray) -> np.ndarray:
    """The covariance that goes with this information."""
    return solve(information, np.eye(information.shape[-1]))


def solve(information: np.ndarray, right: np.ndarray) -> np.ndarray:
    """information⁻¹ @ right, with any negative curvature reflected so that a step goes uphill."""
    if information.ndim == 2 and len(information) > _SMALL:
        with contextlib.suppress(np.linalg.LinAlgError):
            return cho_solve(cho_factor(information), right)
    values, vectors, size = _spectrum(information)
    return vectors / size / values[..., None, :] @ ((vectors / size).mT @ right)


def _spectrum(information: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The eigenvalues' sizes and the eigenvectors, in units that make the diagonal 1, and those."""
    size = np.sqrt(np.abs(np.diagonal(information, axis1=-2, axis2=-1)))[..., None]
    size = np.where(size > 0, size, 1.0)
    values, vectors = np.linalg.eigh(information / size / size.mT)
    return np.maximum(np.abs(values), 1e-15), vectors, size
