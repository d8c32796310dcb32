"""The traits that a graph's agents lack, dealt as a caller asks or as in a kernel's own data."""

import math
from collections.abc import Hashable, Iterable, Mapping
from itertools import product

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, at_most, listing, notice, suggestion
from meanfield.data.graphs.wiring import Wiring
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables.cells import label, parsed
from meanfield.dynamics.arguments import as_numbers, check_shares
from meanfield.forecasting.roles import Deals, Profile, rules_used
from meanfield.kernels.base import AbstractKernel

Mix = Mapping[Hashable, float]
Mixes = Mapping[str, Mix | Hashable]
"""For each trait, the share of each of its values, or the one value that all have."""


def usual_deals(
    kernel: AbstractKernel,
    wiring: Wiring,
    start: object,
    given: Mixes | None = None,
    change: Profile | None = None,
    most: int = 1024,
) -> Deals:
    """Each trait independently, in the shares `given` or else in those of the kernel's data."""
    wiring.require_spelt_like((kernel.ranges or {}).get("traits", {}))
    mixes, change = _mixes(kernel, start, wiring.node_table, given, change or {})
    ways, mend = math.prod(map(len, mixes.values())), "Give the graph's nodes some of them."
    at_most(ways, most, f"Ways to deal {listing(mixes)}", mend)
    profiles = tuple(dict(zip(mixes, values, strict=True)) for values in product(*mixes.values()))
    shares = tuple(math.prod(mixes[name][x] for name, x in profile.items()) for profile in profiles)
    return Deals(profiles, shares, mixes, change)


def as_change(trait: Profile) -> Profile:
    """Check the attributes that a plan is to hand out."""
    is_plain = isinstance(trait, Mapping) and all(map(_is_value, trait.values()))
    if not is_plain or not trait or not all(isinstance(name, str) for name in trait):
        raise InputError(
            f'trait is {trait!r}. Give a name and a value, as in {{"context": "supporting"}}.'
        )
    return {name: label(x) if name == STUBBORN else x for name, x in trait.items()}


def _is_value(value: object) -> bool:
    return bool(np.isscalar(value) and pd.notna(value) and label(value))


def _mixes(
    kernel: AbstractKernel, start: object, nodes: pd.DataFrame, given: Mixes | None, change: Profile
) -> tuple[dict[str, Mix], Profile]:
    """The shares in which to deal each trait that some agents lack, and the change.

    Both are written as the nodes write their values.
    """
    if not isinstance(given, Mapping | None):
        raise InputError('traits must give shares, as in {"context": {"a": 0.3, "b": 0.7}}.')
    on_nodes = {name: column.dropna() for name, column in nodes.items()}
    fitted = (kernel.ranges or {}).get("traits", {})
    asked = {name: as_mix(mix, name) for name, mix in (given or {}).items()}
    mixes: dict[str, Mix] = {
        name: {_written_like(value, on_nodes.get(name, ())): share for value, share in mix.items()}
        for name, mix in (fitted | asked).items()
    }
    change = dict(change)
    for name in (name for name in change if name != STUBBORN):
        change[name] = _written_like(change[name], [*on_nodes.get(name, ()), *mixes.get(name, ())])
        if name not in asked:
            mixes[name] = _without(mixes.get(name, {}), change[name])
    mixes = {name: mix for name, mix in mixes.items() if len(on_nodes.get(name, ())) < len(nodes)}
    try:
        factors = _factors_read(kernel, start, on_nodes, mixes)
    except InputError:
        return mixes, change  # `cast` says what is missing
    read = {factor.partition("=")[0] for factor in factors}
    for name in asked.keys() - read:
        raise InputError(f'the kernel does not read "{name}". {suggestion(name, sorted(read))}')
    for name in asked.keys() - mixes:
        notice(f'Every node has its own "{name}", so the shares given for it go unused.')
    for name in read:
        values = [*map(label, on_nodes[name].unique())] if name in on_nodes else []
        values += map(label, mixes.get(name, ()) if name in asked else ())
        _check_values(name, values, change.get(name), fitted.get(name), factors)
    for name in (name for name in mixes if name in read and name not in asked):
        _note_dealing(name, mixes[name], name in fitted)
    return {name: mix for name, mix in mixes.items() if name in read or name in change}, change


def _factors_read(
    kernel: AbstractKernel, start: object, on_nodes: Mapping[str, pd.Series], mixes: dict[str, Mix]
) -> list[str]:
    """The factors, such as `context=misleading`, that the kernel takes from an agent's traits."""
    agent = {name: column.to_numpy()[:1] for name, column in on_nodes.items()}
    agent |= {name: np.array([*mix][:1]) for name, mix in mixes.items()}
    return [key for rule in rules_used(kernel, start) if rule for key in rule.numeric_traits(agent)]


def _without(mix: Mix, new: Hashable) -> Mix:
    """What agents have who are not given a value: the rest of a mix, or else its opposite."""
    rest = {value: share for value, share in mix.items() if value != new and share}
    if mix:
        return {value: share / sum(rest.values()) for value, share in rest.items()} or dict(mix)
    opposite = type(new)(not new)  # type: ignore[call-arg]
    return {f"not {new}" if isinstance(new, str) else opposite: 1.0}


def _note_dealing(name: str, mix: Mix, is_fitted: bool) -> None:
    value, *others = mix
    if others:
        said = ", ".join(f"{label(value)} {share:.2f}" for value, share in mix.items())
        notice(f'Agents with no "{name}" are dealt one, as in the kernel\'s data: {said}.')
    elif is_fitted or not isinstance(value, str):
        notice(f'Agents with no "{name}" are taken to have {label(value)}.')


def _check_values(
    name: str,
    used: list[str],
    new: Hashable,
    fitted: Mapping[str, float] | None,
    factors: list[str],
) -> None:
    """A value that no term names acts as the baseline, so a misspelt one would pass unseen."""
    named = [f.partition("=")[2] for f in factors if f.startswith(f"{name}=") and f[-1] != "#"]
    if fitted:
        known, values = [*fitted], used if new is None else [label(new), *used]
    else:
        known, values = (
            [*named, *used],
            [new] if named and isinstance(new, str) else [],
        )
    for value in (value for value in values if value not in known):
        raise InputError(f'the kernel knows no {name} "{value}". {suggestion(value, known)}')


def as_mix(mix: object, name: str) -> Mix:
    if not isinstance(mix, Mapping) and not _is_value(mix):
        raise InputError(
            f'traits gives {mix!r} for "{name}". Give one value, or shares as in '
            '{"a": 0.3, "b": 0.7}.'
        )
    mix = mix if isinstance(mix, Mapping) else {mix: 1.0}
    shares = as_numbers([*mix.values()], f'the shares of "{name}"')
    check_shares(shares, f'the shares of "{name}"')
    return {value: share for value, share in zip(mix, shares.tolist(), strict=True) if share > 0}


def _written_like(value: Hashable, others: Iterable[Hashable]) -> Hashable:
    """A value in the type of the other agents' values, since a kernel reads a column as one type.

    Beside the text "true", the flag True would become "True", which no term names.
    """
    others = list(others)
    texts = {other for other in others if isinstance(other, str)}
    if not others or isinstance(value, str) == bool(texts):
        return value
    if not texts:
        return parsed(value)
    return next((text for text in sorted(texts) if parsed(text) == value), label(value))
