"""The likelihood of groups that each have normal effects of their own, which are integrated out.

A group is a question, or an agent of a mixed logit. With its standard normal effects z, its
coefficients are means + loadings @ z. Each integral is taken on a grid about that group's mode.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp

from meanfield.inference import likelihood
from meanfield.inference.cells import Cells
from meanfield.inference.grouped import GroupedCells
from meanfield.inference.newton import Quadratic, inverse, maximise, solve, threads_for
from meanfield.kernels.cores import Result, shared_out
from meanfield.stats.quadrature import Quadrature, quadrature, three_point

# Groups are taken in blocks, in which the cells' Hessians at all nodes hold so many numbers.
_BLOCK, _BLOCKS_AT_ONCE = 2**21, 4
# No posterior is smoother than a logistic curve of this slope, in units of its own width.
_LEAST_SLOPE = 1.5
# With this many decisions in a group, three nodes an axis will do. That matters with many cells.
_MANY_DECISIONS, _MANY_CELLS = 200, 20_000
# For an effect, and for a loading in units of utility.
_LONGEST_STEP, _LONGEST_LOADING_STEP = 2.0, 3.0
_FIRST_TWO = (0, 1), (0, 1)


class Integrals(NamedTuple):
    """What is known of each group. Its effects are `nodes`, with the probabilities `weights`."""

    loglik: Float[np.ndarray, " group"]
    nodes: Float[np.ndarray, "group node effect"]
    weights: Float[np.ndarray, "group node"]


@dataclasses.dataclass(frozen=True, eq=False)
class Marginal:
    """The log-likelihood of parameters x: the means, and then each effect's loadings in turn.

    Attributes:
        parts: Cells whose `question` is their group. Each part has terms of its own.
        terms: Among the terms of all parts, those with a mean, and those that each effect moves.
        counts: How many times each group counts.
        rule: The quadrature over the effects.
        is_normal: Whether the posteriors are so nearly normal that their tails need no care.
    """

    parts: Sequence[Cells]
    terms: Sequence[Int[np.ndarray, " parameter"]]
    counts: Float[np.ndarray, " group"]
    rule: Quadrature
    is_normal: bool
    # Each group has the rule turned its own way, so that their errors tend to cancel.
    _turns: Float[np.ndarray, "group effect effect"]
    # Each search for the groups' modes starts where the last ended.
    _modes: Float[np.ndarray, "group effect"]

    @classmethod
    def of(
        cls, parts: Sequence[Cells], terms: Sequence[np.ndarray], counts: np.ndarray
    ) -> "Marginal":
        """With a rough rule, which `refined` improves."""
        effects = len(terms) - 1
        rule = quadrature(np.full(effects, _LEAST_SLOPE), 1e-7, 36 if effects <= 2 else 64)
        sizes = np.bincount(parts[0].question, parts[0].chosen.sum(1))
        is_long = len(parts[0].chosen) > _MANY_CELLS and np.median(sizes) > _MANY_DECISIONS
        if is_normal := bool(is_long and effects <= 3):
            rule = three_point(effects)
        normal = np.random.default_rng(0).normal(size=(len(counts), effects, effects))
        turns, triangle = np.linalg.qr(normal)
        turns *= np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None]
        return cls(parts, terms, counts, rule, is_normal, turns, np.zeros((len(counts), effects)))

    @property
    def effects(self) -> int:
        return len(self.terms) - 1

    def __call__(self, x: np.ndarray) -> Quadratic:
        return self.with_scores(x)[0]

    def with_scores(self, x: np.ndarray) -> tuple[Quadratic, Float[np.ndarray, "group parameter"]]:
        """The log-likelihood with its derivatives, and each group's gradient."""
        if (key := x.tobytes()) not in self._latest:
            found = self._by_block(partial(self._derivatives, x=x))
            integrals, scores, informations = zip(*found, strict=True)
            self._latest.clear()
            self._latest[key] = _joined(integrals), np.concatenate(scores), np.sum(informations, 0)
        (loglik, _, _), score, information = self._latest[key]
        return Quadratic(self.counts @ loglik, self.counts @ score, information), score

    def integrals(self, x: np.ndarray) -> Integrals:
        """Each group's log-likelihood, and the posterior of its effects."""
        if (latest := self._latest.get(x.tobytes())) is not None:
            return latest[0]
        return _joined(self._by_block(partial(self._integrate, x=x)))

    def resampled(self, counts: np.ndarray, x: np.ndarray) -> "Marginal":
        """With other counts, for a search from x. Its first step borrows the information there."""
        self.with_scores(x)
        other = dataclasses.replace(self, counts=counts)
        other._latest.update(self._latest)
        return other

    def sharing_modes(self, other: "Marginal") -> "Marginal":
        """With each search for the groups' modes starting where the last of either ended."""
        return dataclasses.replace(self, _modes=other._modes)

    def coefficients(self, x: np.ndarray) -> Float[np.ndarray, "term 1+effect"]:
        """The means, beside the loadings."""
        table = np.zeros((sum(len(cells.terms) for cells in self.parts), len(self.terms)))
        table[self._places] = x
        return table

    def error(self, x: np.ndarray) -> float:
        """The rule's error in the log-likelihood, judged by a second rule."""
        other = dataclasses.replace(self, rule=self.rule.other())
        errors = self.counts * (self.integrals(x).loglik - other.integrals(x).loglik) / 2
        # The groups' errors can cancel by chance, so the size of a typical total counts as well.
        return float(max(abs(errors.sum()), np.linalg.norm(errors)))

    def maximum(
        self, x: np.ndarray, precision: np.ndarray, tolerance: float, centre: np.ndarray | float = 0
    ) -> np.ndarray:
        """The mode under independent normal priors, as closely as the rule can place it."""
        # About how far the rule's error can change from one step to the next.
        error = min(30 * len(self.counts) ** 0.5 * self.rule.error, self.effects / 4)
        if self.rule.error > 1e-6:
            tolerance = max(tolerance, error / 100)
        # The likelihood is not concave in the loadings, so Newton's steps would overshoot there.
        (term, effect), scales = self._places, [cells.scales() for cells in self.parts]
        longest = np.where(effect > 0, _LONGEST_LOADING_STEP / np.concatenate(scales)[term], np.inf)

        def log_posterior(x: np.ndarray) -> Quadratic:
            return self(x).with_prior(x - centre, precision).damped(longest)

        return maximise(log_posterior, x, tolerance=tolerance, error=error)[0]

    def refined(self, x: np.ndarray, accuracy: float, most: int) -> "Marginal":
        """With a rule whose `error` at x is within `accuracy`, if `most` nodes are enough."""
        best = self
        for doublings in count():
            finer = quadrature(np.full(self.effects, _LEAST_SLOPE * 2**doublings), 1e-9, most)
            is_larger = len(finer.nodes) > 1.2 * len(best.rule.nodes)
            if not is_larger or (not best.is_normal and best.error(x) <= accuracy):
                break
            best = dataclasses.replace(self, rule=finer, is_normal=False)
        return best

    def _nodes(self, block: GroupedCells, x: np.ndarray) -> "_Nodes":
        """The rule, moved to each group's mode and scaled to its width."""
        table, rule = self.coefficients(x), self.rule if self.is_normal else self.rule.stretched()
        centre = (np.tensordot(block.values, table[:, 0], 1) + block.barred)[block.situation]
        reach = np.tensordot(block.shared, table[:, 1:], 1)
        posterior = partial(_log_posterior, block, centre, reach)
        tolerance = 1e-3 + 1e-12 * block.chosen.sum()
        start = self._modes[block.groups]
        mode, top = maximise(posterior, start, tolerance=tolerance, longest=_LONGEST_STEP)
        self._modes[block.groups] = mode
        root = np.linalg.cholesky(inverse(top.information))
        z = mode[:, None] + rule.nodes @ (root @ self._turns[block.groups]).mT
        logs = np.log(rule.weights) + ((rule.nodes**2).sum(-1) - (z**2).sum(-1)) / 2
        logs += np.linalg.slogdet(root)[1][:, None]
        return _Nodes(z, logs, centre[:, None] + (z[block.owner] @ reach.mT)[block.stratum])

    def _integrate(self, block: GroupedCells, x: np.ndarray) -> Integrals:
        """Some groups' integrals, without the cost of derivatives."""
        nodes = self._nodes(block, x)
        by_state = np.ascontiguousarray(np.moveaxis(nodes.utilities, -1, 0))
        each = likelihood.loglik(by_state, block.chosen.T[..., None])
        return nodes.integrals(block.by_group(block.by_stratum(np.asarray(each))))

    def _derivatives(
        self, block: GroupedCells, x: np.ndarray
    ) -> tuple[Integrals, np.ndarray, np.ndarray]:
        """Some groups' integrals and gradients, and the information of their sum.

        By Louis's identity that is the information with z known, less the gradient's variance over
        z. The two nearly cancel where a group has much data. So the nodes are taken to follow the
        mode as x moves, which changes no integral, and removes the large part of both.
        """
        nodes = self._nodes(block, x)
        chosen = block.chosen.repeat(len(self.rule.nodes), axis=0)
        each = likelihood.by_utility(nodes.utilities.reshape(chosen.shape), chosen)
        each = Quadratic(*(a.reshape(*nodes.utilities.shape[:2], *a.shape[1:]) for a in each))
        loglik, z, weights = nodes.integrals(block.by_group(block.by_stratum(each.value)))
        loadings, (term, effect) = self.coefficients(x)[:, 1:], self._places
        counts, reach = self.counts[block.groups], np.tensordot(block.shared, loadings, 1)
        factors = np.concatenate([np.ones((*weights.shape, 1)), z], axis=-1)
        slopes = block.by_term(np.moveaxis(each.gradient, -1, 0), of_groups=True).mT

        # The information with z known: first the rows of the means, and then the loadings' own.
        information = np.ascontiguousarray(each.information.transpose(0, 3, 2, 1))
        moments = _means(information, (weights[..., None] * factors)[block.group])
        size, cells, states, _ = moments.shape
        crossed = block.by_term(moments.transpose(2, 1, 0, 3).reshape(states, cells, size * states))
        crossed = crossed.reshape(*crossed.shape[:2], size, states).swapaxes(1, 3)
        means, is_loading = block.values[..., self.terms[0]], effect > 0
        pooled = block.by_situation(counts[block.group, None, None] * moments[0])
        features = [block.shared.take(own, axis=-1) for own in self.terms[1:]]
        of_means = counts[block.owner, None, None, None] * crossed[..., self.terms[0]]
        across = [
            np.tensordot(of_means[:, :, e], own, _FIRST_TWO) for e, own in enumerate(features, 1)
        ]
        rows = np.hstack([np.tensordot(means, pooled @ means, _FIRST_TWO), *across])
        corner = _of_loadings(block, information, counts[:, None] * weights, z, features)
        known = np.block([[rows], [rows[:, is_loading].T, corner]])

        is_own = effect == np.arange(1, size)[:, None]
        mixed = block.by_group(reach.mT @ crossed[..., effect, term])
        mixed -= is_own * (weights[:, None] @ slopes)[..., term]
        curvature = block.by_group(reach.mT @ crossed[:, :, 0] @ loadings) + np.eye(z.shape[-1])
        drift = -solve(curvature, mixed)
        known += np.tensordot(counts[:, None, None] * mixed, drift, _FIRST_TWO)

        at_nodes = slopes[..., term] * factors[..., effect] + (slopes @ loadings - z) @ drift
        scores = (weights[:, None] @ at_nodes)[:, 0]
        spread = (at_nodes - scores[:, None]) * np.sqrt(counts[:, None] * weights)[..., None]
        spread = spread.reshape(weights.size, len(x))
        return Integrals(loglik, z, weights), scores, known - spread.T @ spread

    @cached_property
    def _latest(self) -> dict[bytes, tuple[Integrals, np.ndarray, np.ndarray]]:
        """The last evaluation, by its x. A search ends there, and its caller asks again."""
        return {}

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each parameter's row and column in `coefficients`."""
        sizes = [len(own) for own in self.terms]
        return np.concatenate(self.terms), np.arange(len(sizes)).repeat(sizes)

    def _by_block(self, work: Callable[[GroupedCells], Result]) -> list[Result]:
        groups, states = len(self.counts), self.parts[0].chosen.shape[1]
        starts = [
            np.append(0, np.bincount(cells.question, minlength=groups).cumsum())
            for cells in self.parts
        ]
        size = np.sum(starts, axis=0)[:-1] * (len(self.rule.nodes) * states**2)
        cuts = np.unique(size // _BLOCK, return_index=True)[1]
        moved = np.unique(np.concatenate(self.terms[1:]))
        pairs = [(cells.by_question, at) for cells, at in zip(self.parts, starts, strict=True)]

        def of_block(some: slice) -> Result:
            own = [order[start[some.start] : start[some.stop]] for order, start in pairs]
            return work(GroupedCells(self.parts, own, some, moved))

        blocks = [slice(*ends) for ends in pairwise([*cuts.tolist(), groups])]
        with threads_for(sum(map(len, self.terms)) if len(blocks) == 1 else 0):
            return shared_out(of_block, blocks, _BLOCKS_AT_ONCE)


class _Nodes(NamedTuple):
    """Where some groups' integrals are taken."""

    z: Float[np.ndarray, "group node effect"]
    log_weights: Float[np.ndarray, "group node"]
    utilities: Float[np.ndarray, "cell node state"]

    def integrals(self, loglik: Float[np.ndarray, "group node"]) -> Integrals:
        logs = loglik + self.log_weights
        total = logsumexp(logs, axis=1)
        return Integrals(total, self.z, np.exp(logs - total[:, None]))


def _joined(blocks: Sequence[Integrals]) -> Integrals:
    return Integrals(*map(np.concatenate, zip(*blocks, strict=True)))


def _log_posterior(
    block: GroupedCells, centre: np.ndarray, reach: np.ndarray, z: np.ndarray
) -> Quadratic:
    """Of each group's effects, which add reach @ z to the utilities of each of its strata."""
    added = np.einsum("rse,re->rs", reach, z[block.owner])[block.stratum]
    each = Quadratic(*map(block.by_stratum, likelihood.by_utility(centre + added, block.chosen)))
    gradient = np.einsum("rs,rse->re", each.gradient, reach)
    totals = map(block.by_group, (each.value, gradient, reach.mT @ each.information @ reach))
    return Quadratic(*totals).with_prior(z, np.ones(z.shape[-1]))


def _of_loadings(
    block: GroupedCells,
    information: Float[np.ndarray, "cell state state node"],
    weights: Float[np.ndarray, "group node"],
    z: Float[np.ndarray, "group node effect"],
    features: Sequence[Float[np.ndarray, "stratum state _loading"]],
) -> Float[np.ndarray, "loading loading"]:
    """The loadings' information with z known, summed over the weighted nodes."""
    products = ((weights[..., None] * z)[..., None] * z[..., None, :]).reshape(*weights.shape, -1)
    moments = _means(block.by_stratum(information), products[block.owner])
    moments = moments.reshape(len(features), len(features), *moments.shape[1:])
    rows = np.concatenate([moments[:, e] @ own for e, own in enumerate(features)], -1)
    return np.vstack([np.tensordot(a, b, _FIRST_TWO) for a, b in zip(features, rows, strict=True)])


def _means(
    information: Float[np.ndarray, "cell state state node"],
    weights: Float[np.ndarray, "cell node factor"],
) -> Float[np.ndarray, "factor cell state state"]:
    """Each cell's information summed over the nodes, under each set of weights."""
    cells, states, _, nodes = information.shape
    found = weights.mT @ information.reshape(cells, states**2, nodes).mT
    return found.reshape(cells, -1, states, states).swapaxes(0, 1)
