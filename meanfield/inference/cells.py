"""Decisions collapsed to cells: rows with equal features become one row of counts."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import chain
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import sparse

from meanfield.data.errors import InputError, at_most
from meanfield.data.tables import origin, where
from meanfield.data.tables.codes import factorize, groups, positions
from meanfield.inference.columns import columns_read, source_columns
from meanfield.kernels import terms as algebra

# A logged probability is trusted as far as this many drawn answers would be: enough to outweigh
# any prior, yet finite, as its own rounding is.
DRAWS_PER_PROMPT = 1e4
# Finite, so that it can be multiplied by a count of zero.
_RULED_OUT = -1e9
MOST_TERMS = 1000
_MOST_VALUES = 10**9
# Variances are squares of a term's size or of its inverse, and must not overflow.
_LARGEST = 1e50


@dataclasses.dataclass(frozen=True, eq=False)
class Cells:
    """A logit's sufficient statistics. A cell is one situation in one question.

    Attributes:
        terms: The names along the last axis of `values`.
        values: Each term's value for each candidate state, kept once for all questions.
        barred: 0, or hugely negative for a state that is not available.
        situation: Each cell's row of `values` and `barred`.
        chosen: How often each state was chosen.
        question: Which question each cell belongs to.
        clusters: `chosen` split by independent cluster, as [cluster, cell × state].
        prompts: How many distinct prompts there were, if `chosen` sums the model's probabilities.
        worth: What the input's counts were multiplied by to give `chosen`.
        dispersion: What `tempered` has divided them by, which `worth` includes.
    """

    terms: tuple[str, ...]
    values: Float[np.ndarray, "situation state term"]
    barred: Float[np.ndarray, "situation state"]
    situation: Int[np.ndarray, " cell"]
    chosen: Float[np.ndarray, "cell state"]
    question: Int[np.ndarray, " cell"]
    clusters: sparse.csr_array
    prompts: int | None
    worth: float
    dispersion: float = 1.0

    @cached_property
    def features(self) -> Float[np.ndarray, "cell state term"]:
        """`values` written out for each cell."""
        return self.values[self.situation]

    @cached_property
    def offset(self) -> Float[np.ndarray, "cell state"]:
        """`barred` written out for each cell."""
        return self.barred[self.situation]

    @cached_property
    def pooled(self) -> Float[np.ndarray, "situation state"]:
        """`chosen`, summed over the questions."""
        return np.column_stack([np.bincount(self.situation, counts) for counts in self.chosen.T])

    @cached_property
    def by_question(self) -> Int[np.ndarray, " cell"]:
        """The cells' places, in order of question."""
        return np.argsort(self.question, kind="stable")

    def with_terms(self, terms: Sequence[str]) -> "Cells":
        """The same cells with fewer terms."""
        if tuple(terms) == self.terms:
            return self
        values = self.values.take([self.terms.index(term) for term in terms], axis=-1)
        return dataclasses.replace(self, terms=tuple(terms), values=values)

    def tempered(self, dispersion: float) -> "Cells":
        """The same cells with every count divided by this."""
        if dispersion == 1:
            return self
        chosen, clusters = self.chosen / dispersion, self.clusters / dispersion
        worth, total = self.worth / dispersion, self.dispersion * dispersion
        return dataclasses.replace(
            self, chosen=chosen, clusters=clusters, worth=worth, dispersion=total
        )

    def utilities(self, beta: Float[np.ndarray, " term"]) -> Float[np.ndarray, "situation state"]:
        """Σ coefficient × term."""
        return np.tensordot(self.values, beta, 1) + self.barred

    def of_question(self, question: int) -> "Cells":
        """The cells of one question."""
        return self.where(self.question == question)

    def where(self, own: Bool[np.ndarray, " cell"]) -> "Cells":
        """Only these cells."""
        met, situation = np.unique(self.situation[own], return_inverse=True)
        return dataclasses.replace(
            self,
            values=self.values[met],
            barred=self.barred[met],
            situation=situation,
            chosen=self.chosen[own],
            question=self.question[own],
            clusters=self.clusters[:, np.repeat(own, self.chosen.shape[1])],
        )

    def scales(self) -> Float[np.ndarray, " term"]:
        """How far each term typically sets the candidate states apart, where it does at all."""
        by_state, cells = self.values.swapaxes(0, 1), np.bincount(self.situation)
        spread = reduce(np.maximum, by_state) - reduce(np.minimum, by_state)
        differing = cells @ (spread > 0)
        return np.where(differing > 0, cells @ spread / np.maximum(differing, 1), 1.0)


def collapse(
    rows: pd.DataFrame,
    terms: Sequence[str],
    states: Sequence[str],
    *,
    question: np.ndarray,
    probabilities: bool,
) -> Cells:
    """Group `rows` by everything that `terms` read, and count what was chosen."""
    at_most(len(terms), MOST_TERMS, "The terms of a fit", "Use fewer terms, traits or states.")
    traits = columns_read(rows, terms, states)
    counted = [column for state in states if (column := f"n_{state}") in rows]
    prompt = [column for column in ("question", "from", *counted, "u", *traits) if column in rows]
    sources = algebra.sources(terms)
    needed = [c for s, own in source_columns(states).items() if s in sources for c in own]
    read = [rows[column] for column in [*needed, *traits] if column in rows]
    cell, examples = groups([question, *read])
    situation, distinct = groups(
        chain([np.zeros(len(examples), bool)], (column.take(examples) for column in read))
    )
    at_most(
        len(distinct) * len(states) * len(terms),
        _MOST_VALUES,
        "The log's distinct situations × states × terms",
        "Round u and the numeric traits, or use fewer terms.",
    )
    values, barred = _features(rows.iloc[examples[distinct]], terms, states, traits)
    shape = (len(examples), len(states))

    weight = rows["weight"].to_numpy(float) if "weight" in rows else np.ones(len(rows))
    if probabilities:
        asked = [rows[column] for column in prompt]
        chances = _among_available(rows, states, (barred == 0)[situation], cell)
        cluster = groups(chain(asked, (column.round(6) for column in chances)))[0]
        prompts = int(cluster.max()) + 1
        # Probabilities that are all 0 or 1 are only answers in another form.
        certain = all(((column == 0) | (column == 1)).all() for column in chances)
        worth = (1.0 if certain else DRAWS_PER_PROMPT) * prompts / weight.sum()
        parts = (
            _tally(worth * weight * column, cluster, cell, state, shape)
            for state, column in enumerate(chances)
        )
        clusters = reduce(add, parts)
    else:
        cluster = factorize(rows["run"])[0] if "run" in rows else np.zeros(len(rows), dtype=int)
        prompts, worth = None, 1.0
        clusters = _tally(weight, cluster, cell, positions(rows["to"], states), shape)
    return Cells(
        tuple(terms),
        values,
        barred,
        situation,
        clusters.sum(0).reshape(shape),
        question[examples].astype(int),
        clusters,
        prompts,
        worth,
    )


def summing(group: Int[np.ndarray, " row"], groups: int) -> sparse.csr_array:
    """The matrix that adds up each group's rows. A row of group −1 is in none."""
    row = np.flatnonzero(group >= 0)
    return sparse.csr_array((np.ones(len(row)), (group[row], row)), shape=(groups, len(group)))


def _tally(
    amounts: np.ndarray, cluster: np.ndarray, cell: np.ndarray, state: Any, shape: tuple[int, ...]
) -> sparse.csr_array:
    """`amounts` as [cluster, cell × state]."""
    clusters, places = int(cluster.max()) + 1, shape[0] * shape[1]
    place = cell * np.array(shape[1], dtype=np.int32 if places < 2**31 else np.int64) + state
    if clusters * places <= len(amounts):
        sums = np.bincount(cluster.astype(np.int64) * places + place, amounts, clusters * places)
        return sparse.csr_array(sums.reshape(clusters, places))
    if (cluster[1:] < cluster[:-1]).any():
        return sparse.csc_array((amounts, (cluster, place)), (clusters, places)).tocsr()
    # Rows in order of cluster are this format already, whose repeated entries add up.
    starts = np.searchsorted(cluster, np.arange(clusters + 1, dtype=cluster.dtype))
    entries = (amounts.copy(), place, starts.astype(place.dtype))
    return sparse.csr_array(entries, (clusters, places))


def _features(
    rows: pd.DataFrame, terms: Sequence[str], states: Sequence[str], read: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    n, k = len(rows), len(states)
    # Every column is offered, so that a misspelt one gets a suggestion.
    columns: dict[str, Any] = dict(rows.items())
    columns |= {column: rows[column].to_numpy() for column in ("u", *read) if column in rows}
    # An option that is not available needs no attributes.
    columns |= {column: rows[column].fillna(0).to_numpy() for column in read if column[-1] == "]"}
    traits = algebra.numeric_traits(terms, states, columns)
    counts = rows.reindex(columns=[f"n_{state}" for state in states], fill_value=0).to_numpy(float)
    current = positions(rows["from"], states) if "from" in rows else 0
    features = np.empty((n, k, len(terms)))
    for j, term in enumerate(terms):
        with np.errstate(over="ignore", invalid="ignore"):
            value = algebra.feature(term, states, counts.T, columns.get("u", 0.0), traits)
        if (size := np.abs(value).max(initial=0)) and not 1 / _LARGEST <= size <= _LARGEST:
            raise InputError(
                f'term "{term}" is too {"small" if size < 1 else "large"} in {origin(rows)}: a fit '
                f"takes sizes from {1 / _LARGEST:g} to {_LARGEST:g}. Use another unit."
            )
        features[..., j] = np.broadcast_to(value, (k, k, n))[current, :, np.arange(n)]
    allowed = np.broadcast_to(algebra.available(states, traits).T, (n, k))
    # Only differences between available states matter. Taking them first keeps a large common
    # part, such as a year, from swamping them.
    features -= features[np.arange(n), allowed.argmax(1)][:, None]
    return features * allowed[..., None], np.where(allowed, 0.0, _RULED_OUT)


def _among_available(
    rows: pd.DataFrame, states: Sequence[str], allowed: np.ndarray, cell: np.ndarray
) -> list[np.ndarray]:
    """Each state's probability in each row, given that an available state is chosen."""
    chances = [rows[f"p_{state}"].to_numpy(float) for state in states]
    if allowed.all():
        return chances
    chances = [column * open_[cell] for column, open_ in zip(chances, allowed.T, strict=True)]
    total = reduce(add, chances)
    if (total == 0).any():
        raise InputError(f"{where(rows, total == 0)[0]}: no available state has any probability.")
    return [column / total for column in chances]
