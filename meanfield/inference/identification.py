"""Which terms the data can tell apart."""

import numpy as np

from meanfield.data.errors import InputError, listing
from meanfield.inference.cells import Cells

# Below this, the information matrix would lose twelve of its sixteen digits.
_TOLERANCE = 1e-6


def redundant(cells: Cells) -> dict[str, list[str]]:
    """Each term that adds nothing to those before it, with the terms that it repeats."""
    columns = cells.features.reshape(cells.chosen.size, -1)
    sizes = np.linalg.norm(columns, axis=0)
    triangle = np.asarray(np.linalg.qr(columns / np.where(sizes > 0, sizes, 1), mode="r"))
    kept: list[int] = []
    repeats = {}
    for j, term in enumerate(cells.terms):
        mix = np.linalg.lstsq(triangle[:, kept], triangle[:, j])[0]
        if np.linalg.norm(triangle[:, j] - triangle[:, kept] @ mix) > _TOLERANCE:
            kept.append(j)
        else:
            repeats[term] = [cells.terms[kept[i]] for i in np.flatnonzero(abs(mix) > _TOLERANCE)]
    return repeats


def identified(cells: Cells, *, required: list[str]) -> Cells:
    """The cells without their redundant terms, none of which may be `required`."""
    repeats = redundant(cells)
    for term in required:
        if repeats.get(term):
            raise InputError(
                f'term "{term}" cannot be told apart from {listing(repeats[term])} in this log. '
                "Drop one of them, or add data in which they vary separately."
            )
        if term in repeats:
            tied = "to=" in term or any(word in term for word in ("stay", "share", "count"))
            raise InputError(
                f'term "{term}" never differs between the states on offer, so it cannot be fitted. '
                + ("Drop it." if tied else f'Tie it to one of them, as in "to=STATE*{term}".')
            )
    return cells.with_terms([term for term in cells.terms if term not in repeats])
