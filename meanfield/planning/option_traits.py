"""Plans for the traits that only a kernel's `options` read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from meanfield.data.graphs.wiring import Wiring
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables.cells import label
from meanfield.dynamics.among import has_value
from meanfield.forecasting.dealing import Mixes, as_mix
from meanfield.forecasting.roles import Deals, Profile
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.logit import Logit
from meanfield.kernels.option_terms import FIRST
from meanfield.kernels.options import OptionLogit


def with_guide(kernel: AbstractKernel, change: Profile) -> tuple[AbstractKernel, Profile]:
    """The kernel whose logit over states, which guides a search, has the terms of the change too.

    The trait that marked a log's stubborn agents makes others like them.
    """
    if not (change and isinstance(kernel, Logit) and (options := kernel.options)):
        return kernel, change
    if change == options.stubborn.get("traits") and options.stubborn["state"]:
        return kernel, {STUBBORN: options.stubborn["state"]}
    if not (own := {name: x for name, x in change.items() if name in options.traits}):
        return kernel, change
    to = f"to={kernel.states[0]}"

    def guided(rule: Logit, pulls: dict[str, str], **notes: Any) -> Logit:
        terms = dict(rule.coefficients)
        for pull, term in pulls.items():
            for name, value in own.items():
                terms |= {f"{pull}*{name}={label(value)}": _gain(options, term, name, value)}
        return Logit(rule.states, terms, **rule.notes() | notes)

    initial = kernel.initial and guided(kernel.initial, {to: f"{to}*{FIRST}"})
    moves = {pull: pull for pull in (to, "stay", "share")}
    return guided(kernel, moves, initial=initial, options=options), change


def with_option_traits(
    kernel: AbstractKernel, wiring: Wiring, given: Mixes | None, change: Profile
) -> tuple[Wiring, Mixes | None]:
    """The network with those of `given` that only the `options` read, and the rest.

    Agents who lack the trait of a change get its other values.
    """
    if (options := kernel.options) is None or not isinstance(given, Mapping | None):
        return wiring, given
    mixes = {n: _others(options, n, x).to_dict() for n, x in change.items() if n in options.traits}
    mixes |= given or {}
    own = [name for name in mixes if name in (*options.traits, *options.agents)]
    for name in own:
        mix = as_mix(mixes[name], name)
        wiring = Deals(tuple({name: x} for x in mix), tuple(mix.values())).evenly(wiring)
    return wiring, {name: mix for name, mix in mixes.items() if name not in own}


def _others(options: OptionLogit, name: str, value: object) -> pd.Series:
    """The share of each of a trait's other values in the log."""
    table, weight = (
        (options.agents, "share") if name in options.agents else (options.questions, "runs")
    )
    shares = table[~has_value(table[name], value)].groupby(name)[weight].sum()
    return shares / shares.sum()


def _gain(options: OptionLogit, term: str, name: str, value: object) -> float:
    """By how much a value raises a term's coefficient above that of the trait's other values."""
    others, gain = _others(options, name, value), 0.0
    for factor, own in options.factors(pd.DataFrame({name: [value, *others.index]})).items():
        scale = options.terms.units.get(factor, (0, 1))[1]
        gain += (
            options.coefficients.get(f"{term}*{factor}", 0) * (own[0] - own[1:] @ others) / scale
        )
    return gain
