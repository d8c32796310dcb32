"""Which of a log's traits a forecast uses, and who has them in the network that is forecast."""

import shlex
from collections.abc import Sequence

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, listing, notice, suggestion
from meanfield.data.graphs.wiring import Wiring
from meanfield.data.logs import Log
from meanfield.data.logs.profiles import MOST_VALUES, profile_shares
from meanfield.data.tables.cells import label
from meanfield.dynamics.extrapolation import check_amounts, note_dealing
from meanfield.forecasting.roles import Deals
from meanfield.inference.columns import holds_lists, is_amount, is_writable


def logged_traits(log: Log, wiring: Wiring) -> tuple[list[str], Deals]:
    """The traits that a forecast uses, and how to deal those that the network lacks."""
    if not log.traits:
        return [], Deals()
    rows = log.to_frame()
    traits = _traits_used(log, rows, wiring)
    return traits, _logged_deals(log, rows, wiring, traits)


def _traits_used(log: Log, rows: pd.DataFrame, wiring: Wiring) -> list[str]:
    """The traits that vary in the log, and that the network has or that set its agents apart."""
    usable = [name for name in log.traits if _is_usable(rows[name], name)]
    wiring.require_spelt_like(dict.fromkeys(usable, ()))
    used = [name for name in usable if name in wiring.attributes or _varies_within_runs(rows, name)]
    for name in (name for name in log.traits if name not in used):
        if name in wiring.attributes:
            _note_ignored(wiring.attributes[name], rows[name], name)
        elif name in usable and _varies_between_runs(rows, name):
            one = shlex.quote(f"{name}={label(rows[name].iloc[0])}")
            notice(
                f'The log\'s runs differ in "{name}", and the forecast blends them into one kind '
                f"of agent. For one kind, give the nodes {one}, "
                "with --trait in forecast or --traits in plan."
            )
    return used


def _logged_deals(log: Log, rows: pd.DataFrame, wiring: Wiring, traits: Sequence[str]) -> Deals:
    """The traits that the network lacks, in the combinations and shares that the log has."""
    for name in (name for name in traits if name in wiring.attributes):
        _check_values(wiring.attribute(name), rows[name], name)
    lacking = [name for name in traits if name not in wiring.attributes]
    if not lacking:
        return Deals()
    note_dealing(lacking)
    shares = profile_shares(_traits_by_agent(log, rows, lacking))
    return Deals(tuple(shares.index.to_frame().to_dict("records")), tuple(shares))


def _traits_by_agent(log: Log, rows: pd.DataFrame, traits: list[str]) -> pd.DataFrame:
    """The traits of each of the log's agents. Probes are chosen, so their study's count instead."""
    if not (kinds := (log.manifest or {}).get("probed", {}).get("agents")):
        return rows.drop_duplicates([c for c in ("run", "question", "agent") if c in rows])[traits]
    table = pd.DataFrame(kinds)
    table = table[table[traits].isin(rows[traits].to_dict("list")).all(axis=1)]
    return table.loc[table.index.repeat(table["agents"]), traits]


def _is_usable(column: pd.Series, name: str) -> bool:
    """Whether a column varies, has no blanks, and can be written in a term."""
    if not is_writable(name) or "[" in name or column.isna().any() or holds_lists(column):
        return False
    values = column.unique()
    if is_amount(column):
        return len(values) > 1
    return 1 < len(values) <= MOST_VALUES and all(is_writable(name, label(v)) for v in values)


def _varies_within_runs(rows: pd.DataFrame, name: str) -> bool:
    """Whether a trait differs between the agents of a run, and is fixed for each."""
    if "agent" not in rows:
        return False
    run = [rows[c] for c in ("run", "question") if c in rows] or [np.zeros(len(rows))]
    values = rows[name]
    is_fixed = values.groupby([*run, rows["agent"]]).nunique().max() == 1
    return bool(is_fixed and values.groupby(run).nunique().max() > 1)


def _varies_between_runs(rows: pd.DataFrame, name: str) -> bool:
    """Whether runs of one question are of different kinds, which no question's effect takes up."""
    if not {"run", "question"} <= set(rows) or is_amount(rows[name]):
        return False
    by_run, by_question = (rows.groupby(key)[name].nunique().max() for key in ("run", "question"))
    return bool(by_run == 1 and by_question > 1)


def needs_states(log: Log, names: Sequence[str], wiring: Wiring) -> bool:
    """Whether the nodes have one of these traits, and a forecast over states could read it."""
    own = [name for name in names if name in wiring.attributes]
    return any(_is_usable(log.to_frame()[name], name) for name in own)


def _note_ignored(on_nodes: pd.Series, logged: pd.Series, name: str) -> None:
    """Say so where the graph sets its agents apart in a way that the log cannot speak to."""
    wanted, known = ({*map(label, column.dropna())} for column in (on_nodes, logged))
    if known and logged.isna().any():
        notice(f'"{name}" has blanks in the log, so the forecast ignores it. Fill them to use it.')
    elif len(known) == 1 and (new := sorted(wanted - known)):
        notice(
            f'This is extrapolation outside the fitted range: "{name}" is always '
            f"{listing([*known])} in the log, and nodes with {listing(new)} are treated alike."
        )
    elif len(known) > 1 and len(wanted) <= on_nodes.count() / 2 and not holds_lists(logged):
        # Values that nodes do not share are names, which nobody expects to matter.
        notice(
            f'The forecast ignores "{name}". It takes a number, or up to {MOST_VALUES} values, '
            'with no "*" in them or in the name. Group or rename them to use it.'
        )


def _check_values(on_nodes: pd.Series, logged: pd.Series, name: str) -> None:
    if is_amount(logged):
        check_amounts(on_nodes, logged, name)
        return
    known = [label(value) for value in logged.unique()]
    for value in map(label, on_nodes.unique()):
        if value not in known:
            raise InputError(
                f'some nodes have {name} "{value}", which no agent in the log has. '
                + suggestion(value, known)
            )
