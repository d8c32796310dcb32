"""The agents whom a forecast counts."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Bool

from meanfield.data.errors import InputError, suggestion
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables.cells import label, parsed

Among = Mapping[str, Hashable | Iterable[Hashable]]
"""For each of some traits, the value that an agent must have, or a list of them."""


def counted(
    among: Among | None, traits: pd.DataFrame, held: np.ndarray
) -> Bool[np.ndarray, " agent"]:
    """Who has all those values. An agent whose trait is blank has none.

    `held` is each one's state or None. "stubborn" may name that, or be true or false.
    """
    if not isinstance(among, Mapping | None):
        raise InputError(
            f'among is {among!r}. Give a trait and its value, as in {{"role": "honest"}}.'
        )
    found, traits = np.ones(len(traits), bool), traits.copy(deep=False)
    traits[STUBBORN] = held
    for name, wanted in (among or {}).items():
        if name == STUBBORN and isinstance(flag := parsed(wanted), bool):
            found &= pd.notna(held) == flag
            continue
        if name not in traits or traits[name].isna().all():
            raise InputError(
                f'among names "{name}", which the graph\'s nodes lack. {suggestion(name, traits)}'
            )
        values = [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else [*wanted]
        if not (has := np.any([has_value(traits[name], x) for x in values], 0)).any():
            hint = suggestion(
                values[0] if values else "", map(label, traits[name].dropna().unique())
            )
            raise InputError(f"no agent has {name} {wanted!r}. {hint}")
        found &= has
    if not found.any():
        raise InputError(f"no agent has all of {dict(among or {})}. Name fewer.")
    return found


def has_value(column: pd.Series, value: object) -> Bool[np.ndarray, " agent"]:
    """However each was written: 5.0 is "5", and True is "true"."""
    codes, values = pd.factorize(column)
    return np.array([*(parsed(own) == parsed(value) for own in values), False])[codes]
