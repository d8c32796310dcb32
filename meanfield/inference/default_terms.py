"""The terms to try when the user names none, in families that are kept or dropped together."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from meanfield.data.errors import listing, notice
from meanfield.data.logs import Log
from meanfield.data.logs.transitions import per_state_names
from meanfield.data.tables.cells import label
from meanfield.inference.columns import is_amount, is_writable
from meanfield.kernels.terms import BUILT_IN, Factor, parse, sources

Role = Literal["main", "detail", "optional"]

# Both are 0 where none or all of those heard hold the candidate, so `share` stays the whole rise.
_BENDS = "share*(1-share)", "share*share*(1-share)"
_MOST_STEPS = 20


class Family(NamedTuple):
    """Terms whose coefficients are drawn from one normal distribution.

    Attributes:
        role: The "main" terms are always fitted. Any other family is shrunk as far as the data
            suggest, and a fit leaves it out unless they demand it. A forecast keeps the "detail"
            all the same, so that its intervals allow for it. It does not keep what is "optional",
            whose noise would grow with the network or ripple along u.
    """

    role: Role
    terms: tuple[str, ...]


def intercepts(states: Sequence[str]) -> list[str]:
    """A constant for every state but the baseline."""
    return [f"to={state}" for state in states[:-1]]


def study_traits(log: Log) -> list[str]:
    """The traits that a fit reads unasked: those that a run folder's study dealt out."""
    return [] if log.manifest is None else log.manifest["traits"]


def default_terms(log: Log) -> list[str]:
    """A fit's main terms, which leave out each trait's first value, and the states' attributes."""
    states, traits = log.states, study_traits(log)
    rows = log.compact(["from", f"n_{states[0]}", "u", *traits])[0]
    attributes = per_state_names(log.traits, states)
    named = written([Factor(n) for n in attributes if n not in ("available", *BUILT_IN)])
    levels = [_factors(rows[trait], trait) for trait in traits]
    kinds = written([one for own in levels for one in own[len(own) > 1 :]])
    return [*_main(rows, states, kinds), *named]


def main_terms(
    rows: pd.DataFrame, states: Sequence[str], traits: Sequence[str], *, social: bool = True
) -> list[str]:
    """The main terms with every value of each trait.

    Without `social`, only those that mean something before anyone has been heard.
    """
    rows = rows if social else _before_hearing(rows, states, traits)
    return _main(rows, states, _kinds(rows, traits))


def families(
    rows: pd.DataFrame, states: Sequence[str], traits: Sequence[str], *, social: bool, sizes: bool
) -> Iterator[Family]:
    """What may be added to the `main_terms`, from the coarsest to the finest.

    Without `sizes`, none that reads the number heard.
    """
    rows = rows if social else _before_hearing(rows, states, traits)
    kinds, counts = _kinds(rows, traits), [f"n_{state}" for state in states]
    to, every = intercepts(states), [f"to={state}" for state in states]
    own = [f"from={state}" for state in states if "from" in rows]
    pulls, u, steps = _pulls(rows, states), _control(rows), _steps(rows)
    degrees = sum((rows[name].to_numpy() for name in counts if name in rows), np.zeros(1, int))
    share, bends = ["share"] * ("share" in pulls), _BENDS * bool(degrees.max() > 1)
    size = ["log_degree"] * bool(sizes and np.ptp(degrees))
    memory, conformity = _products(to, own), _products(every, share)
    details = [
        [*memory, *conformity, *_products(own, share)],
        _products(pulls, [*kinds, *u]),
        _products(conformity, own),
        _products([*memory, *conformity], kinds),
        _products(conformity, own, kinds),
    ]
    optional = [
        ["count"] * len(size),
        _products([*to, *pulls], size),
        bends,
        _products(to, steps),
        *(_products(to, [kind], steps) for kind in kinds),
        _products(every, bends),
        _products(own, bends),
        _products([*memory, *conformity], size),
        _products([*memory, *conformity], u),
        _products(pulls, kinds, u),
        _products(to, kinds, size),
        _products(every, bends[:1], own),
        _products(every, bends[:1], kinds),
        _products(every, bends[:1], size),
        _products(pulls, steps),
        *(_products(pulls, [kind], steps) for kind in kinds),
    ]
    yield from (Family("detail", tuple(terms)) for terms in details if terms)
    yield from (Family("optional", tuple(terms)) for terms in optional if terms)


def first_answer_terms(
    terms: Sequence[str], states: Sequence[str], rows: pd.DataFrame
) -> list[str]:
    """Intercepts, and those of `terms` that mean something before anyone has been heard."""
    blank = {name.partition("[")[0] for name in rows.columns[rows.isna().any()]} - {"to"}
    alone = [
        term
        for term in terms
        if sources([term]) <= {"u"} and not any(factor.name in blank for factor in parse(term))
    ]
    return list(dict.fromkeys([*intercepts(states), *alone]))


def written(factors: Sequence[Factor]) -> list[str]:
    """These factors as text, less those whose text would be read as something else."""
    if odd := [factor for factor in factors if not is_writable(*factor)]:
        notice(
            f"No term can be written for {listing(odd)}, so the fit leaves that out. To use it, "
            'rename it without "*" or "=", and unlike any built-in factor.'
        )
    return [str(factor) for factor in factors if factor not in odd]


def _main(rows: pd.DataFrame, states: Sequence[str], kinds: Sequence[str]) -> list[str]:
    """Intercepts, inertia and conformity, and what u and each kind of agent add to the first."""
    to, u = intercepts(states), _control(rows)
    causes = [*u, *kinds, *_products(kinds, u)]
    return [*to, *_pulls(rows, states), *(f"{one}*{cause}" for cause in causes for one in to)]


def _before_hearing(
    rows: pd.DataFrame, states: Sequence[str], traits: Sequence[str]
) -> pd.DataFrame:
    blank = [name for name in ("u", *traits) if name in rows and rows[name].hasnans]
    return rows.drop(columns=["from", *(f"n_{s}" for s in states), *blank], errors="ignore")


def _kinds(rows: pd.DataFrame, traits: Sequence[str]) -> list[str]:
    factors = [one for name in traits if name in rows for one in _factors(rows[name], name)]
    return [str(factor) for factor in factors if is_writable(*factor)]


def _pulls(rows: pd.DataFrame, states: Sequence[str]) -> list[str]:
    return ["stay"] * ("from" in rows) + ["share"] * (f"n_{states[0]}" in rows)


def _control(rows: pd.DataFrame) -> list[str]:
    return ["u"] if "u" in rows and rows["u"].nunique() > 1 else []


def _steps(rows: pd.DataFrame) -> list[str]:
    """A rise from each logged value of u to the next, or between its quantiles if it has many."""
    values = np.sort(rows["u"].unique()) if "u" in rows else np.zeros(1)
    if len(values) > _MOST_STEPS + 1:
        values = np.quantile(values, np.linspace(0, 1, _MOST_STEPS + 1), method="nearest")
    # Rounded on the scale of their range, so that they are short and still apart.
    places = 4 - int(np.floor(np.log10(np.ptp(values) or 1)))
    knots = dict.fromkeys(f"{round(float(value), places) + 0.0:.15g}" for value in values)
    return [f"u>={low}:{high}" for low, high in pairwise(knots) if len(knots) > 2]


def _factors(column: pd.Series, name: str) -> list[Factor]:
    """A number as it is; otherwise an indicator for each value."""
    if column.nunique() < 2:
        return []
    if is_amount(column):
        return [Factor(name)]
    return [Factor(name, level) for level in sorted(map(label, column.dropna().unique()))]


def _products(*factors: Sequence[str]) -> list[str]:
    return ["*".join(term) for term in product(*factors)]
