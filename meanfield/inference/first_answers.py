"""The logit for first answers that a kernel of any kind carries."""

from collections.abc import Sequence
from typing import Any

from meanfield.inference.cells import Cells
from meanfield.inference.likelihood import Estimate
from meanfield.inference.pooled import fit_pooled
from meanfield.inference.uncertainty import covariance, report_separation
from meanfield.kernels.logit import Logit


def fit_initial(states: Sequence[str], parts: Sequence[Cells]) -> Logit | None:
    """The first-answer rule, from a design's `parts`, if they include first answers."""
    if len(parts) < 2:
        return None
    cells = parts[1]
    estimate, prior = fit_pooled(cells)
    report_separation(cells, prior, "first answers")
    coefficients = dict(zip(cells.terms, estimate.coefficients, strict=True))
    return Logit(states, coefficients, covariance=covariance_note(cells, estimate))


def covariance_note(cells: Cells, estimate: Estimate) -> dict[str, Any]:
    """The covariance as a saved kernel keeps it."""
    matrix = covariance(cells, estimate)
    return {"terms": list(cells.terms), "matrix": ((matrix + matrix.T) / 2).tolist()}
