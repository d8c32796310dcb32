"""Terms: products of named factors, whose weighted sum is the utility of a choice."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, reduce
from itertools import zip_longest
from operator import mul
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from meanfield.data.errors import InputError, at_most, listing, suggestion
from meanfield.data.tables.cells import label
from meanfield.kernels.steps import edges, step, steps

_MOST_TERMS, _MOST_FACTORS = 20_000, 100
_FLAGS = {"true": 1, "1": 1, "false": 0, "0": 0}

Traits = Mapping[str, Any]
"""Columns by name, each one value or one per row."""


Source = Literal["from", "heard", "u"]
"""The agent's own state, the counts of what it hears, or the control."""


class _Situation(NamedTuple):
    """Neighbour counts [state, row] and u. The properties broadcast to [from, to, row]."""

    counts: Any
    control: Any
    xp: ModuleType

    @property
    def stay(self) -> np.ndarray:
        return np.eye(len(self.counts), dtype=bool)[:, :, None]

    @property
    def heard(self) -> Any:
        return self.counts[None]

    @property
    def degree(self) -> Any:
        return sum(self.counts[1:], self.counts[0])[None, None]

    @property
    def share(self) -> Any:
        return self.heard / self.xp.maximum(self.degree, 1)

    @property
    def u(self) -> Any:
        return self.xp.reshape(self.xp.asarray(self.control), (1, 1, -1))


class BuiltIn(NamedTuple):
    """A number that a term can name.

    Attributes:
        reads: All that its value depends on, beside the candidate state.
        by_state: Whether it differs between candidate states.
        has_units: Whether its zero is arbitrary, so that a prior must not depend on that.
    """

    value: Callable[[_Situation], Any]
    reads: set[Source]
    by_state: bool = False
    has_units: bool = False


BUILT_IN = {
    "stay": BuiltIn(lambda s: s.stay, {"from"}, by_state=True),
    "share": BuiltIn(lambda s: s.share, {"heard"}, by_state=True),
    "(1-share)": BuiltIn(lambda s: 1 - s.share, {"heard"}, by_state=True),
    "count": BuiltIn(lambda s: s.heard, {"heard"}, by_state=True),
    "degree": BuiltIn(lambda s: s.degree, {"heard"}, has_units=True),
    "log_degree": BuiltIn(lambda s: s.xp.log1p(s.degree), {"heard"}, has_units=True),
    "u": BuiltIn(lambda s: s.u, {"u"}, has_units=True),
}


class Factor(NamedTuple):
    """One factor of a term: `name`, the indicator `name=level`, or the step `u>=level`."""

    name: str
    level: str | None = None

    def __str__(self) -> str:
        sign = ">=" if self.name == "u" else "="
        return self.name if self.level is None else f"{self.name}{sign}{self.level}"

    @property
    def is_trait(self) -> bool:
        return self.name not in (*BUILT_IN, "to", "from")

    @property
    def reads(self) -> set[Source]:
        if self.name in BUILT_IN:
            return BUILT_IN[self.name].reads
        return {"from"} if self.name == "from" else set()

    @property
    def by_state(self) -> bool:
        """Whether it differs between candidate states, whatever the traits."""
        return self.name == "to" or (self.name in BUILT_IN and BUILT_IN[self.name].by_state)

    @property
    def has_units(self) -> bool:
        is_amount = BUILT_IN[self.name].has_units if self.name in BUILT_IN else self.is_trait
        return is_amount and self.level is None


@cache
def parse(term: str) -> tuple[Factor, ...]:
    """Split a term's name into its factors."""
    at_most(term.count("*") + 1, _MOST_FACTORS, f"Factors in {listing([term])}", "Use fewer.")
    factors = []
    for text in term.split("*"):
        name, equals, level = (part.strip() for part in text.partition("="))
        if not name or (equals and not level):
            raise InputError(
                f'term "{term}" has an empty factor. Join factors with "*", as in "to=T*u".'
            )
        if name in ("to", "from") and not equals:
            raise InputError(f'term "{term}": "{name}" needs a state, as in "{name}=T".')
        if name in BUILT_IN and equals:
            raise InputError(f'term "{term}": "{name}" is a number and takes no "=".')
        if name.replace(" ", "") == "u>" and equals:
            name = "u"
            edges(level)
        factors.append(Factor(name, level if equals else None))
    return tuple(factors)


def sources(terms: Iterable[str]) -> set[Source]:
    """All that `terms` read, beside traits."""
    return {source for term in terms for factor in parse(term) for source in factor.reads}


def check_terms(terms: Iterable[str], states: Sequence[str]) -> None:
    """Refuse a term that is malformed, names an unknown state or repeats another."""
    seen: dict[tuple[str, ...], str] = {}
    terms = list(terms)
    at_most(len(terms), _MOST_TERMS, "Terms", "Use fewer, or a table or neural kernel.")
    for term in terms:
        if not isinstance(term, str):
            raise InputError(f'term {term!r} is not text. Write terms like "to=T*u".')
        for name, level in parse(term):
            if name in ("to", "from") and level not in states:
                raise InputError(
                    f'term "{term}": state "{level}" is unknown. The states are {listing(states)}.'
                )
        key = tuple(sorted(map(_spelt_one_way, parse(term))))
        if key in seen:
            raise InputError(f'terms "{seen[key]}" and "{term}" are the same. Keep one.')
        seen[key] = term


def numeric_traits(terms: Iterable[str], states: Sequence[str], traits: Traits) -> dict[str, Any]:
    """The columns that `terms` read, as numbers that compiled code can take.

    An indicator is stored under its factor's text, such as `context=misleading`. Columns that
    are numeric already pass through, so applying this twice changes nothing.
    """
    wanted = [name for state in states if (name := f"available[{state}]") in traits]
    numbers: dict[str, Any] = {}
    for term in terms:
        for factor in (factor for factor in parse(term) if factor.is_trait):
            per_state = [f"{factor.name}[{state}]" for state in states]
            if str(factor) in traits:
                wanted.append(str(factor))
            elif factor.level is not None and factor.name in traits:
                numbers[str(factor)] = _indicator(traits[factor.name], factor.level)
            elif factor.level is None and any(name in traits for name in per_state):
                if missing := [name for name in per_state if name not in traits]:
                    raise InputError(f'term "{term}" also needs {listing(missing)}. Add them.')
                wanted.extend(per_state)
            else:
                raise InputError(
                    f'term "{term}": "{factor.name}" is not a built-in factor, a column or an '
                    f"attribute of the agents. {suggestion(factor.name, [*BUILT_IN, *traits])}"
                )
    return numbers | {name: _numbers(traits[name], name) for name in wanted}


def feature(
    term: str, states: Sequence[str], counts: Any, u: Any, traits: Traits, xp: ModuleType = np
) -> Any:
    """A term's value, broadcastable to [from, to, row], for neighbour counts [state, row].

    `u` is one value or one per row, `traits` come from `numeric_traits`, and `xp` is NumPy or
    `jax.numpy`. Rows come last because the processor's vector units run along that axis.
    """
    eye = np.eye(len(states), dtype=bool)

    def per_row(values: Any) -> Any:
        return xp.reshape(xp.asarray(values), (1, 1, -1))

    def value(factor: Factor) -> Any:
        match factor:
            case ("to", str(state)):
                return eye[states.index(state)][None, :, None]
            case ("from", str(state)):
                return eye[states.index(state)][:, None, None]
            case ("u", str(level)):
                return step(level, per_row(u), xp)
        if factor.name in BUILT_IN:
            return BUILT_IN[factor.name].value(_Situation(counts, u, xp))
        if str(factor) in traits:
            return per_row(traits[str(factor)])
        columns = [per_row(traits[f"{factor.name}[{state}]"]) for state in states]
        return xp.concatenate(xp.broadcast_arrays(*columns), axis=1)

    product = 1.0
    for factor in parse(term) if term else ():
        product = product * value(factor)
    return product


def by_row(term: str, is_u_shared: bool) -> tuple[str, str, str]:
    """A term as the product of what reads only the states, a u that all rows share, and the rest.

    A part with no factor is "".
    """
    of_states = [f for f in parse(term) if not f.is_trait and f.reads <= {"from"}]
    of_u = [f for f in parse(term) if f.name == "u" and is_u_shared]
    rest = sorted(str(f) for f in parse(term) if f not in (*of_states, *of_u))
    return "*".join(map(str, of_states)), "*".join(map(str, of_u)), "*".join(rest)


def of_control(terms: Sequence[str], u: Any, xp: ModuleType) -> Any:
    """The values at one u of terms that read nothing else."""
    factors = [[factor.level for factor in parse(term)] if term else [] for term in terms]
    levels = [*dict.fromkeys(level for own in factors for level in own if level)]
    values = xp.concatenate([xp.asarray([1.0, u]), steps(levels, u, xp)])
    places = [[2 + levels.index(level) if level else 1 for level in own] for own in factors]
    return reduce(mul, (values[np.array(own)] for own in zip_longest(*places, fillvalue=0)))


def available(states: Sequence[str], traits: Traits, xp: ModuleType = np) -> Any:
    """Which candidate states the `available[...]` columns allow, broadcastable to [to, row]."""
    columns = [xp.atleast_1d(xp.asarray(traits.get(f"available[{s}]", 1)) != 0) for s in states]
    return xp.stack(xp.broadcast_arrays(*columns))


def _spelt_one_way(factor: Factor) -> str:
    return f"u>={edges(factor.level)}" if factor.name == "u" and factor.level else str(factor)


def _indicator(column: Any, level: str) -> np.ndarray:
    """1 where a column equals `level`, read as the column's own type: 5.0 matches "5"."""
    values = np.asarray(column)
    if values.dtype.kind == "b":
        return (values == _FLAGS.get(level.lower(), np.nan)).astype(float)
    if values.dtype.kind in "iuf":
        try:
            return (values == float(level)).astype(float)
        except ValueError:
            return np.zeros(values.shape)
    try:
        texts, wanted = values.astype(str), label(level)
    except ValueError:
        raise InputError(f'a trait that should be "{level}" is a list. Give one value.') from None
    # As in a file, it does not matter how an accent is encoded, or what space is at the ends.
    spellings = [text for text in set(texts.ravel().tolist()) if label(text) == wanted]
    return np.isin(texts, np.array(spellings, dtype=str)).astype(float)


def _numbers(column: Any, name: str) -> Any:
    if hasattr(column, "aval"):  # a JAX array, perhaps traced
        return column
    try:
        values = np.asarray(column, dtype=float)
    except OverflowError:
        values = np.array(np.inf)
    except (TypeError, ValueError):
        example = np.ravel(np.array(column, dtype=object))[0]
        raise InputError(
            f'"{name}" holds text, so it cannot be a factor on its own. '
            f'Name one of its values, as in "{name}={example}".'
        ) from None
    if not np.isfinite(values).all():
        raise InputError(f'"{name}" has blank or infinite values. Fill them in, or drop the term.')
    return values
