"""How far a fit's estimates can be trusted."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from meanfield.data.errors import listing, notice
from meanfield.inference.cells import Cells
from meanfield.inference.identification import is_redundant
from meanfield.inference.likelihood import Estimate


def report_separation(cells: Cells, prior: np.ndarray, what: str) -> None:
    """Give a notice if a prior is all that keeps some estimates finite."""
    if runaway := np.array(cells.terms)[separated(cells, prior)].tolist():
        notice(
            f"Some of the {what} are perfectly predictable (separation), so the estimates of "
            f"{listing(runaway)} would be infinite. A weak prior keeps them finite: trust their "
            "signs, not their sizes."
        )


def covariance(cells: Cells, estimate: Estimate) -> np.ndarray:
    """Probabilities have no sampling noise, so their error comes from the misfit across prompts."""
    if cells.prompts is None or estimate.misfit is None:
        return estimate.covariance
    return estimate.covariance + estimate.misfit


def summarise(
    cells: Cells, estimate: Estimate, prior: np.ndarray, effects: dict[str, Any] | None
) -> pd.DataFrame:
    """The table that `Fit.summary` returns."""
    error = np.sqrt(np.diag(covariance(cells, estimate)))
    quantile = ndtri(0.975)
    if effects is not None and effects["kind"] == "shifts":
        # Satterthwaite: the part of the variance that is between questions rests on few of them.
        between = (np.diag(estimate.from_prior) / error**2).clip(1e-3, 1)
        quantile = stdtrit((len(effects["questions"]) - 1) / between**2, 0.975)
    beta = estimate.coefficients
    columns = {"estimate": beta, "std_error": error}
    columns |= {"low": beta - quantile * error, "high": beta + quantile * error}
    if cells.prompts is None and estimate.misfit is not None:
        columns["clustered_error"] = np.sqrt(np.diag(estimate.misfit + estimate.from_prior))
    if (infinite := separated(cells, prior)).any():
        columns["separated"] = infinite
    return pd.DataFrame(columns, index=pd.Index(cells.terms, name="term"))


def separated(cells: Cells, prior: np.ndarray) -> np.ndarray:
    """Which terms have no finite estimate. Probabilities can be too small to fit, yet not zero."""
    if not (held := prior > 0).any():
        return held
    never = (cells.chosen == 0) & (cells.barred == 0)[cells.situation]
    return held & ~is_redundant(cells) & never.any()
