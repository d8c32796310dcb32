"""Which terms the data can tell apart."""

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import null_space

from meanfield.data.errors import listing, notice
from meanfield.inference.cells import Cells
from meanfield.kernels.terms import parse

# Below this, the information matrix would lose twelve of its sixteen digits.
_TOLERANCE = 1e-6


def redundant(cells: Cells) -> dict[str, list[str]]:
    """Each term that adds nothing to those before it, with the terms that it repeats."""
    columns = cells.values.reshape(cells.barred.size, -1)
    sizes = np.linalg.norm(columns, axis=0)
    triangle = np.asarray(np.linalg.qr(columns / np.where(sizes > 0, sizes, 1), mode="r"))
    kept: list[int] = []
    repeats, axes = {}, np.empty(triangle.T.shape)
    for j, term in enumerate(cells.terms):
        earlier, rest = axes[: len(kept)], triangle[:, j]
        # Gram and Schmidt's method is accurate only if it is applied twice.
        for _ in range(2):
            rest = rest - earlier @ rest @ earlier
        if (length := np.linalg.norm(rest)) > _TOLERANCE:
            axes[len(kept)] = rest / length
            kept.append(j)
        else:
            mix = np.linalg.lstsq(triangle[:, kept], triangle[:, j])[0]
            repeats[term] = [cells.terms[kept[i]] for i in np.flatnonzero(abs(mix) > _TOLERANCE)]
    return repeats


def identified(cells: Cells, *, required: list[str]) -> Cells:
    """The cells without their redundant terms. A `required` one stays, with a notice."""
    repeats = redundant(cells)
    for term in (term for term in required if term in repeats):
        if repeats[term]:
            notice(
                f'Term "{term}" cannot be told apart from {listing(repeats[term])} in this log '
                "(a constant column, or collinear terms), so it is held at 0, unless a ridge "
                "shares out their effect, and their errors are wide. Drop one of them, or add data "
                "in which they vary separately."
            )
        else:
            tied = any(factor.by_state for factor in parse(term))
            notice(
                f'Term "{term}" never differs between the states on offer, so it is held at 0. '
                + ("Drop it." if tied else f'Tie it to one of them, as in "to=STATE*{term}".')
            )
    return cells.with_terms([t for t in cells.terms if t in required or t not in repeats])


def is_redundant(cells: Cells) -> Bool[np.ndarray, " term"]:
    """Which terms add nothing to those before them."""
    return np.isin(cells.terms, list(redundant(cells)))


def averaging(cells: Cells, precision: np.ndarray) -> Float[np.ndarray, "term term"]:
    """What turns coefficients into those to report, given the shrunk terms' prior `precision`.

    A family such as `share` for each context repeats the main term `share`, so the log cannot say
    how they divide their sum. The main term is given the family's average, which is where the
    mode has it, and its error is then that of the average. The shrunk terms stay as they are.
    """
    matrix, is_main = np.eye(len(precision)), precision == 0
    if is_main.all():
        return matrix
    scales = cells.scales()
    triangle = np.linalg.qr(cells.values.reshape(cells.barred.size, -1) / scales, mode="r")
    free = null_space(triangle, _TOLERANCE) / scales[:, None]
    root = np.sqrt(precision)
    matrix[is_main] -= (free @ np.linalg.pinv(root[:, None] * free) * root)[is_main]
    return matrix
