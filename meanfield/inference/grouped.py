"""The cells of some groups, and sums over them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from meanfield.inference.cells import Cells, summing


class GroupedCells:
    """Some cells of each part, in order of group, with the parts' terms side by side.

    Cells of a group that its effects move alike are a *stratum*, and are added up early. A
    question's effects move all its transitions alike.

    Args:
        own: Each part's cells.
        moved: The terms that effects move.

    Attributes:
        values, barred: As in `Cells`, for the situations that occur here.
        shared: The `values` of each stratum's first cell.
    """

    def __init__(
        self,
        parts: Sequence[Cells],
        own: Sequence[Int[np.ndarray, " _cell"]],
        groups: slice,
        moved: Int[np.ndarray, " _term"],
    ) -> None:
        self.groups, self.size = groups, groups.stop - groups.start
        ends = np.cumsum([len(cells.terms) for cells in parts])
        pieces: list[tuple[np.ndarray, ...]] = []
        for cells, rows, end in zip(parts, own, ends, strict=True):
            met, situation = np.unique(cells.situation[rows], return_inverse=True)
            values = np.zeros((len(met), cells.chosen.shape[1], ends[-1]))
            values[..., end - len(cells.terms) : end] = cells.values[met]
            situation += sum(len(piece[0]) for piece in pieces)
            group = cells.question[rows] - groups.start
            pieces.append((values, cells.barred[met], situation, group, cells.chosen[rows]))
        joined = map(np.concatenate, zip(*pieces, strict=True))
        self.values, self.barred, self.situation, self.group, self.chosen = joined
        each = self.values[..., moved][self.situation]
        is_new = np.append(True, (each[1:] != each[:-1]).any((1, 2)) | (np.diff(self.group) != 0))
        is_new = is_new[: len(each)]
        self.stratum, self.owner = is_new.cumsum() - 1, self.group[is_new]
        self.shared = self.values[self.situation[is_new]]
        self._strata = summing(self.stratum, len(self.owner))
        self._groups = summing(self.owner, self.size)

    def by_stratum(self, values: Float[np.ndarray, "cell ..."]) -> Float[np.ndarray, "stratum ..."]:
        return _summed(self._strata, values)

    def by_group(self, values: Float[np.ndarray, "stratum ..."]) -> Float[np.ndarray, "group ..."]:
        return _summed(self._groups, values)

    def by_situation(
        self, values: Float[np.ndarray, "cell ..."]
    ) -> Float[np.ndarray, "situation ..."]:
        return _summed(summing(self.situation, len(self.values)), values)

    def by_term(
        self, by_utility: Float[np.ndarray, "state cell column"], *, of_groups: bool = False
    ) -> Float[np.ndarray, "stratum term column"]:
        """Derivatives by each stratum's or group's coefficients, from those by the utilities."""
        unit, size = (self.group, self.size) if of_groups else (self.stratum, len(self.owner))
        features, (states, _, columns) = self._features, by_utility.shape
        (rows, terms), firsts = features.shape, features.indptr
        places = features.indices + np.tile(unit * terms, states).repeat(np.diff(firsts))
        chain = sparse.csc_array((features.data, places, firsts), (size * terms, rows))
        return (chain @ by_utility.reshape(rows, columns)).reshape(size, terms, columns)

    @cached_property
    def _features(self) -> Float[sparse.csr_array, "state*cell term"]:
        situations, states, terms = self.values.shape
        rows = (self.situation * states + np.arange(states)[:, None]).ravel()
        return sparse.csr_array(self.values.reshape(situations * states, terms))[rows]


def _summed(members: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), np.prod(values.shape[1:], dtype=int))
    return (members @ flat).reshape(members.shape[0], *values.shape[1:])
