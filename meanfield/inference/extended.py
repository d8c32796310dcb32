"""What the fits of nested and mixed logits share: the logit that they extend, and their result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from meanfield.inference.cells import Cells
from meanfield.inference.design import CollapsedLog
from meanfield.inference.identification import averaging
from meanfield.inference.newton import Quadratic, inverse
from meanfield.inference.pooled import fit_initial, fit_pooled
from meanfield.inference.result import Fit
from meanfield.inference.uncertainty import LogitEstimate, report_separation, separated, summarise
from meanfield.kernels.coefficients import AbstractLogit

_PRECISION = 1e-12


@dataclass(frozen=True)
class Extension:
    """A plain logit's fit, from which one with more parameters starts.

    Attributes:
        prior: The precision that the plain fit needed for each coefficient, and then 0 for
            each further parameter.
    """

    plan: CollapsedLog
    coefficients: np.ndarray
    prior: np.ndarray

    @classmethod
    def of(cls, plan: CollapsedLog, further: int) -> "Extension":
        estimate, prior = fit_pooled(plan.parts[0], plan.shrunk[0].means)
        report_separation(plan.parts[0], prior - plan.shrunk[0].means, "transitions")
        return cls(plan, estimate.coefficients, np.append(prior, np.zeros(further)))

    @property
    def cells(self) -> Cells:
        return self.plan.parts[0]

    @property
    def tolerance(self) -> float:
        """A gain in log-likelihood that is too small to pursue."""
        return _PRECISION * self.cells.chosen.sum()

    def result(
        self,
        form: AbstractLogit,
        x: np.ndarray,
        top: Quadratic,
        scores: np.ndarray,
        *,
        least: float,
        held: Sequence[bool],
    ) -> Fit:
        """The fit of a kernel like `form`, with the parameters x.

        Args:
            top, scores: The log-likelihood at x, and each cluster's part of its gradient.
            least: The lower bound of the further parameters.
            held: Which of those lie on a bound. The others' errors take them as known.
        """
        cells, names = self.cells, tuple(form.parameters)
        free = np.append(np.ones(len(cells.terms), bool), np.logical_not(held))
        covariance = np.zeros((len(x), len(x)))
        both = np.ix_(free, free)
        covariance[both] = inverse(top.with_prior(x, self.prior).information[both])
        estimate = LogitEstimate.of(x, covariance, self.prior, scores, top.value)
        named = replace(cells, terms=names)

        shrunk = self.plan.shrunk[0].means
        matrix = block_diag(averaging(cells, shrunk), np.eye(len(held)))
        is_shrunk = np.pad(shrunk > 0, (0, len(held)))
        summary = summarise(named, estimate.mapped(matrix), np.zeros(len(x)), is_shrunk)
        summary.loc[~free, summary.columns[1:].drop("shrunk", errors="ignore")] = np.nan
        further = np.arange(len(x)) >= len(cells.terms)
        summary.loc[further, "low"] = summary["low"][further].clip(lower=least)
        if (infinite := separated(cells, self.prior[~further] - shrunk)).any():
            summary["separated"] = np.append(infinite, np.zeros(len(held), bool))
        kernel = form.with_parameters(
            dict(zip(names, x, strict=True)),
            initial=fit_initial(form.states, self.plan.parts, self.plan.shrunk[-1].means),
            covariance=estimate.note(named),
            **self.plan.notes(),
        )
        return Fit(kernel, float(top.value / cells.worth), summary)
