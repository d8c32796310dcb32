"""How far a fit's estimates can be trusted."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri, stdtrit

from meanfield.data.errors import listing, notice
from meanfield.inference.cells import Cells
from meanfield.inference.habits import by_term
from meanfield.inference.identification import is_redundant


class LogitEstimate(NamedTuple):
    """Coefficients and how uncertain they are.

    Attributes:
        covariance: The inverse of the information.
        from_prior: The part of `covariance` that is due to priors.
        sandwich: The covariance if only whole clusters are independent, where there are several.
    """

    coefficients: Float[np.ndarray, " term"]
    covariance: Float[np.ndarray, "term term"]
    from_prior: Float[np.ndarray, "term term"]
    sandwich: Float[np.ndarray, "term term"] | None
    loglik: float

    @classmethod
    def of(
        cls,
        coefficients: Float[np.ndarray, " term"],
        covariance: Float[np.ndarray, "parameter parameter"],
        precision: Float[np.ndarray, " parameter"],
        scores: Float[np.ndarray, "cluster parameter"],
        loglik: float | np.ndarray,
        wanted: Float[np.ndarray, "term parameter"] | None = None,
    ) -> "LogitEstimate":
        """With the errors of `wanted` @ parameters, whose prior has this `precision`."""
        with_all = covariance if wanted is None else wanted @ covariance
        influence, clusters = (scores - scores.mean(0)) @ with_all.T, len(scores)
        return cls(
            coefficients,
            with_all if wanted is None else with_all @ wanted.T,
            with_all * precision @ with_all.T,
            influence.T @ influence * clusters / (clusters - 1) if clusters > 1 else None,
            float(loglik),
        )

    def mapped(self, matrix: Float[np.ndarray, "term term"]) -> "LogitEstimate":
        """With the errors of `matrix` @ coefficients."""
        return self._replace(
            covariance=matrix @ self.covariance @ matrix.T,
            from_prior=matrix @ self.from_prior @ matrix.T,
            sandwich=None if self.sandwich is None else matrix @ self.sandwich @ matrix.T,
        )

    def total(self, cells: Cells) -> np.ndarray:
        """The covariance to report. That of probabilities comes from the prompts' residuals."""
        if cells.prompts is None or self.sandwich is None:
            return self.covariance
        # Tempered counts would carry those residuals a second time, and would leave a logged
        # probability near 0 so loose that a normal draw could make it large.
        return self.sandwich + (self.from_prior if cells.dispersion > 1 else self.covariance)

    def note(self, cells: Cells) -> dict[str, list]:
        """That covariance as a saved kernel keeps it."""
        kept = by_term(cells, range(len(cells.terms)))
        matrix = self.total(cells)[np.ix_([*kept.values()], [*kept.values()])]
        return {"terms": list(kept), "matrix": ((matrix + matrix.T) / 2).tolist()}


def report_separation(cells: Cells, prior: np.ndarray, what: str) -> None:
    """Give a notice if a prior is all that keeps some estimates finite."""
    if runaway := [term for term, x in by_term(cells, separated(cells, prior)).items() if x]:
        notice(
            f"Some of the {what} are perfectly predictable (separation), so the estimates of "
            f"{listing(runaway)} would be infinite. A weak prior keeps them finite: trust their "
            "signs, not their sizes."
        )


def summarise(
    cells: Cells,
    estimate: LogitEstimate,
    prior: np.ndarray,
    is_shrunk: np.ndarray,
    questions: int | None = None,
) -> pd.DataFrame:
    """The table that `Fit.summary` returns. `questions` counts a few that stand for others."""
    error = np.sqrt(np.diag(estimate.total(cells)))
    quantile = ndtri(0.975)
    if questions is not None:
        # Satterthwaite: the part of the variance that is between questions rests on few of them.
        between = (np.diag(estimate.from_prior) / error**2).clip(1e-3, 1)
        quantile = stdtrit((questions - 1) / between**2, 0.975)
    beta = estimate.coefficients
    columns = {"estimate": beta, "std_error": error}
    columns |= {"low": beta - quantile * error, "high": beta + quantile * error}
    if cells.prompts is None and estimate.sandwich is not None:
        columns["clustered_error"] = np.sqrt(np.diag(estimate.sandwich + estimate.from_prior))
    if (infinite := separated(cells, prior)).any():
        columns["separated"] = infinite
    if is_shrunk.any():
        columns["shrunk"] = is_shrunk
    return pd.DataFrame(columns, index=pd.Index(cells.terms, name="term"))


def separated(cells: Cells, prior: np.ndarray) -> np.ndarray:
    """Which terms have no finite estimate. Probabilities can be too small to fit, yet not zero."""
    if not (held := prior > 0).any():
        return held
    never = (cells.chosen == 0) & (cells.barred == 0)[cells.situation]
    return held & ~is_redundant(cells) & never.any()
