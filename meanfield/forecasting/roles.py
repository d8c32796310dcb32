"""What each agent may be: as the graph says, as chance deals, or as a plan makes it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from meanfield.data.errors import InputError, listing, suggestion
from meanfield.data.graphs.wiring import Wiring
from meanfield.data.logs.roles import STUBBORN
from meanfield.dynamics.arguments import state_index
from meanfield.dynamics.population import attributes_read
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import InitialState
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.terms import Traits

Profile = Mapping[str, Hashable]
"""A value for each of some traits."""

# No trait has this name, which stands for the state that an agent is held in.
_HELD = "*held"
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Deals:
    """What agents get who lack a trait.

    Attributes:
        shares: The share of those agents that gets each of the `profiles`.
        mixes: The shares of each trait's values, if the traits are dealt independently.
        change: The attributes that a plan gives to the agents that it picks.
    """

    profiles: tuple[Profile, ...] = ({},)
    shares: tuple[float, ...] = (1.0,)
    mixes: Mapping[str, Mapping[Hashable, float]] = field(default_factory=dict)
    change: Profile = field(default_factory=dict)

    def evenly(self, wiring: Wiring) -> Wiring:
        """One deal, for equations, with each profile spread evenly over hubs and leaves."""
        known = wiring.node_table
        is_lacking = known.reindex(columns=[*self.profiles[0]]).isna().any(axis=1).to_numpy()
        by_listeners = np.argsort(-wiring.out_degree, kind="stable")
        lacking = by_listeners[is_lacking[by_listeners]]
        # Multiples of an irrational number fall evenly over any stretch of that order.
        turns = np.argsort(np.argsort(np.arange(len(lacking)) * _GOLDEN % 1))
        which = np.searchsorted(np.cumsum(self.shares)[:-1] * len(lacking), turns + 0.5)
        values = pd.DataFrame(self.profiles).iloc[which].set_axis(lacking).reindex(known.index)
        return replace(wiring, attributes=_dealt(known, dict(values.items())))


class Roles(NamedTuple):
    """Agents as kinds. Agents of one kind differ only in whom they hear.

    Attributes:
        kind: The row of `traits` and `initial` for each agent in each deal: as it is, and then
            with the plan's change, if there is one.
        known: The nodes' attributes, with "stubborn". Those that are blank are dealt.
        eligible: The agents that a plan may pick.
    """

    deals: Deals
    kind: Int[np.ndarray, "changed deal agent"]
    traits: Traits
    initial: InitialState
    known: pd.DataFrame
    eligible: Bool[np.ndarray, " agent"]


def cast(kernel: AbstractKernel, scenario: Scenario, deals: Deals) -> Roles:
    """The roles of a scenario's agents, under a kernel's rules for moving and answering first."""
    (wiring, classes, free, _), rules = scenario.graph, rules_used(kernel, scenario.start)
    known, held = wiring.node_table, np.array(scenario.population.stubborn, object)[classes]
    dealt = [_dealt(known, profile) for profile in deals.profiles]
    read = traits_read(rules, replace(wiring, attributes=dealt[0]))
    _require_read(deals.change, read)
    tables = [_with(table[read], {_HELD: np.where(free, "", held)}) for table in dealt]
    change = {_HELD if name == STUBBORN else name: x for name, x in deals.change.items()}
    rows = pd.concat(tables + [_with(table, change) for table in tables if change])
    try:
        kind = rows.groupby(list(rows), sort=False).ngroup().to_numpy(np.int32)
    except TypeError:
        raise InputError(f"{listing(read)} must hold one number or text per agent.") from None
    kinds = rows.iloc[np.unique(kind, return_index=True)[1]]
    columns = {name: np.array(kinds[name].tolist()) for name in read}
    traits, first = (rule.numeric_traits(columns) if rule else {} for rule in rules)
    states = [state_index(s, kernel.states, STUBBORN) if s else -1 for s in kinds[_HELD]]
    initial = InitialState(
        1.0 * (np.array(states)[:, None] == np.arange(len(kernel.states))), first
    )
    kind = kind.reshape(-1, len(dealt), len(classes))
    eligible = (kind[0] != kind[-1]).any(0) & free
    return Roles(deals, kind, traits, initial, known.assign(**{STUBBORN: held}), eligible)


def rules_used(kernel: AbstractKernel, start: object) -> tuple[AbstractKernel | None, ...]:
    """The rule for moving, and that for first answers unless there is a start."""
    return kernel, kernel.initial if start is None else None


def _dealt(known: pd.DataFrame, profile: Profile) -> pd.DataFrame:
    blank = pd.Series(None, known.index, object)
    columns = {name: known.get(name, blank).astype(object) for name in profile}
    return _with(
        known, {n: c.where(c.notna(), profile[n]).infer_objects() for n, c in columns.items()}
    )


def _with(table: pd.DataFrame, columns: Mapping[str, object]) -> pd.DataFrame:
    """As `assign`, which cannot take a column named "self"."""
    return pd.DataFrame(dict(table.items()) | dict(columns), table.index)


def traits_read(rules: tuple[AbstractKernel | None, ...], wiring: Wiring) -> list[str]:
    """The attributes on which these rules depend, which every agent must have."""
    try:
        read = attributes_read(wiring, *rules)
    except InputError as error:
        raise InputError(
            f"{error} Give the graph's nodes that attribute, as --nodes does, or the shares in "
            "which to deal it."
        ) from None
    for name in read:
        wiring.attribute(name)
    return read


def _require_read(change: Profile, read: list[str]) -> None:
    for name in change:
        if name not in (*read, STUBBORN):
            raise InputError(
                f'trait names "{name}", which the kernel does not read, so it would change '
                f"nothing. {suggestion(name, [*read, STUBBORN])}"
            )
