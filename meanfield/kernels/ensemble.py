"""The kernels that a forecast must allow for: those of each question, in each plausible draw."""

from dataclasses import dataclass, replace

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from meanfield.data.errors import InputError, notice
from meanfield.data.tables.cells import label
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.coefficients import AbstractLogit
from meanfield.kernels.effects import for_question, over_questions
from meanfield.kernels.options import DRAWS, OptionLogit


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A batch of kernels over draws and questions, with weights.

    A draw is one plausible set of coefficients, and one plausible mix of questions.

    Attributes:
        kernels: A batch of draws × questions, draw by draw. So is its `initial`, if it has one.
        weights: How likely each question is in each draw. Each row sums to 1.
        sampled: How many of a log's questions stand for a larger population of them, if they do.
        options: The same agents' choices among real options, if the kernel has those.
    """

    kernels: AbstractKernel
    weights: Float[np.ndarray, "draw question"]
    sampled: int | None = None
    options: OptionLogit | None = None

    @classmethod
    def of(cls, kernel: AbstractKernel, question: object = None, seed: int = 0) -> "Ensemble":
        """With the parameter uncertainty that a kernel records. A batch is a posterior's draws."""
        estimate, rng = cls.at_estimate(kernel, question), np.random.default_rng(seed)
        count = estimate.weights.size
        if kernel.batch_shape:
            rows = ((np.arange(DRAWS) + rng.random()) * count / DRAWS).astype(int)
            return cls(_take(estimate.kernels, rows), np.ones((DRAWS, 1)))
        errors = [_errors(*covariance, rng) for covariance in _covariances(kernel, question)]
        are_few = count > 1 and (kernel.effects or {}).get("kind") != "ease"
        if not (are_few or any(errors)):
            return estimate
        weights = np.tile(estimate.weights, (DRAWS, 1))
        kernels = _take(estimate.kernels, np.tile(np.arange(count), DRAWS))
        kernels = _plus(kernels, *jax.tree.map(lambda x: x.repeat(count), errors))
        weights = bootstrap(weights.shape, rng) if are_few else weights
        return replace(estimate, kernels=kernels, weights=weights)

    @classmethod
    def at_estimate(cls, kernel: AbstractKernel, question: object = None) -> "Ensemble":
        """One draw, in which the coefficients are taken as known. A batch is equally weighted."""
        _check_question(kernel, question)
        if kernel.batch_shape:
            batch, weights = kernel, np.full(kernel.batch_shape, 1 / kernel.batch_shape[0])
        else:
            own = kernel if question is None else for_question(kernel, question)
            batch, weights = over_questions(own)
        options = kernel.options and kernel.options.for_question(question)
        return cls(_whole(batch, len(weights)), weights[None], options=options)

    @property
    def is_uncertain(self) -> bool:
        return len(self.weights) > 1

    @property
    def has_questions(self) -> bool:
        return self.weights.shape[1] > 1

    def at(self, ranks: Float[np.ndarray, "draw ..."]) -> AbstractKernel:
        """A batch with the question at each quantile of each draw, flattened."""
        draws, questions = self.weights.shape
        rows = [
            draw % draws * questions + np.searchsorted(cumulative, own * cumulative[-1], "right")
            for draw, own in enumerate(ranks.reshape(len(ranks), -1))
            for cumulative in [self.weights[draw % draws].cumsum()]
        ]
        return _take(self.kernels, np.concatenate(rows))

    def stratified(self, strata: int, rng: np.random.Generator) -> AbstractKernel:
        """A batch [draw, half, stratum], flattened. Each half samples the questions anew."""
        return self.at((np.arange(strata) + rng.random((DRAWS, 2, 1))) / strata)

    def typical(self, most: int) -> AbstractKernel:
        """A few equally likely questions of the first draw."""
        count = min(most, self.weights.shape[1])
        return self.at((np.arange(count)[None] + 0.5) / count)


def _take(kernels: AbstractKernel, rows: np.ndarray) -> AbstractKernel:
    return jax.tree.map(lambda values: np.asarray(values)[rows], kernels)


def _whole(batch: AbstractKernel, size: int) -> AbstractKernel:
    """A batch's members may share one rule for first answers. Each gets its own."""
    if batch.initial is None or batch.initial.batch_shape:
        return batch
    first = jax.tree.map(lambda values: np.stack([values] * size), batch.initial)
    return eqx.tree_at(lambda kernel: kernel.initial, batch, first)


def _plus(
    kernels: AbstractKernel, moves: dict[str, np.ndarray], first: dict[str, np.ndarray]
) -> AbstractKernel:
    def moved(rule: AbstractKernel, errors: dict[str, np.ndarray]) -> AbstractKernel:
        if not isinstance(rule, AbstractLogit):
            return rule
        own = rule.coefficients
        return rule.replace({term: own[term] + x for term, x in errors.items() if term in own})

    kernels = moved(kernels, moves)
    if kernels.initial is None:
        return kernels
    return eqx.tree_at(lambda kernel: kernel.initial, kernels, moved(kernels.initial, first))


def _check_question(kernel: AbstractKernel, asked: object) -> None:
    """A posterior's draws are those of one question, which is the median if it has no name."""
    about = kernel.provenance or {}
    if not kernel.batch_shape or "question" not in about:
        if asked is not None and not kernel.effects:
            notice("The kernel treats all questions alike, so question changes nothing.")
    elif asked is not None and label(asked) != about["question"]:
        raise InputError(
            f'the kernel holds the draws of another question than "{asked}". Take those from '
            "posterior.kernel_for(question), or posterior --question."
        )


def _covariances(kernel: AbstractKernel, question: object) -> list[tuple[dict | None, int]]:
    """For moves and for first answers, a covariance and a number by which to multiply it.

    Where each question has its own coefficients, the kernel's covariance is mostly the spread
    between questions, term by term. Draws from it would be like no real question, so the questions
    are reweighted instead, and only the uncertainty that remains in their mean is drawn.
    """
    effects = kernel.effects or {}
    if effects.get("kind") != "shifts":
        rules = kernel, kernel.initial
        return [(rule.covariance if isinstance(rule, AbstractLogit) else None, 1) for rule in rules]
    times = 1 if question is None else len(effects["questions"])
    return [(effects.get("covariance", {}).get(p), times) for p in ("coefficients", "initial")]


def _errors(covariance: dict | None, times: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """What each draw adds to each coefficient. Opposite pairs keep their mean at the estimate."""
    if not covariance or not (terms := covariance["terms"]):
        return {}
    matrix = times * np.array(covariance["matrix"], float)
    half = rng.multivariate_normal(
        np.zeros(len(terms)), matrix, DRAWS // 2, check_valid="ignore", method="eigh"
    )
    return dict(zip(terms, np.concatenate([half, -half]).T, strict=True))


def bootstrap(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Rubin's bootstrap [draw, question], scaled so that no question is favoured over all."""
    weights = rng.exponential(size=shape)
    for _ in range(20):
        weights = weights / weights.sum(0)
        weights = weights / weights.sum(1, keepdims=True)
    return weights
