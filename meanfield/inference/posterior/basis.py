"""Terms on a common footing, so that one prior suits them all, whatever their units."""

import numpy as np
from jaxtyping import Float
from scipy.linalg import block_diag

from meanfield.inference.cells import Cells
from meanfield.inference.identification import is_redundant
from meanfield.inference.pooled import PRIOR_SD
from meanfield.kernels.terms import parse

_ROUND_OFF = 1e-9


def standard_basis(cells: Cells, precision: np.ndarray) -> Float[np.ndarray, "standard term"]:
    """Each standard term as a sum of the user's. Coefficients convert back as `standard @ basis`.

    Shrunk terms come last, and are scaled so that the one prior gives them their `precision`.
    """
    main = cells.with_terms(cells.terms[: np.count_nonzero(precision == 0)])
    return block_diag(_of_main(main), np.diag(precision[precision > 0] ** -0.5 / PRIOR_SD))


def _of_main(cells: Cells) -> Float[np.ndarray, "standard term"]:
    """Terms that are centred, and of one size.

    A term such as `to=T*u` is centred on the typical u where `to=T` is there to take up the
    difference. Then each term is scaled to set the candidate states one unit apart, typically.
    """
    factors = [frozenset(parse(term)) for term in cells.terms]
    scales, redundant = cells.scales(), is_redundant(cells)
    features = cells.features / scales
    columns = features.reshape(-1, len(factors))
    basis = np.eye(len(factors))
    for j, own in enumerate(factors):
        fixed = {factor for factor in own if not factor.has_units}
        # A redundant term is left with nothing, so that it takes no credit from those it repeats.
        parents = ~redundant & [redundant[j] or fixed <= other < own for other in factors]
        if parents.any():
            basis[j, parents] = -np.linalg.lstsq(columns[:, parents], columns[:, j])[0]
    apart = np.ptp(features @ basis.T, axis=1)
    differing = (apart > _ROUND_OFF) & ~redundant
    typical = (apart * differing).sum(0) / np.maximum(differing.sum(0), 1)
    return basis / scales / np.where(typical > 0, typical, 1)[:, None]
