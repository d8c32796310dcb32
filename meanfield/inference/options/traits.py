"""What a log's columns are: traits of whole runs, traits of agents, or marks of the stubborn."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from meanfield.data.logs.panel import MISSING, AnswerPanel
from meanfield.data.logs.profiles import MOST_VALUES
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables.cells import label
from meanfield.inference.columns import is_amount, is_writable
from meanfield.kernels.option_terms import RESERVED

_MOST_MODELS = 30
# Agents count as stubborn if free agents would have changed so many times in their turns, and they
# changed less than a tenth as often, and gave one state so nearly always.
_EXPECTED_CHANGES, _NEARLY_ALWAYS = 7, 0.97


class LoggedTraits(NamedTuple):
    """The columns that a fit reads.

    Attributes:
        of_runs: Those that all agents of a run share.
        of_agents: Those that differ between the free agents of a run.
        alike: Those in which all free agents are alike.
        unread: Those that vary, and that no term can read.
        stubborn: The `traits` that mark agents who never change, and their `state` if it is one.
    """

    of_runs: list[str]
    of_agents: list[str]
    alike: list[str]
    unread: list[str]
    is_held: Bool[np.ndarray, " agent"]
    stubborn: dict[str, Any]

    @classmethod
    def of(cls, panel: AnswerPanel) -> Self:
        agents = panel.agents
        names = [name for name in agents if name not in ("run", "question")]
        usable = [name for name in names if _is_usable(agents[name], name)]
        unread = [name for name in names if name not in usable and agents[name].notna().any()]
        is_held, stubborn = _stubborn(panel, usable)
        free = agents[~is_held]
        alike = [name for name in usable if free[name].nunique() == 1]
        varied = [name for name in usable if name not in alike]
        within = [name for name in varied if free.groupby("run")[name].nunique().max() > 1]
        design = _design(panel, is_held, [name for name in within if not is_amount(free[name])])
        between = [
            name
            for name in varied
            if name not in within and not _restates(agents.groupby("run")[name].first(), design)
        ]
        return cls(between, within, alike, [*unread, *panel.changing], is_held, stubborn)


def levels(column: pd.Series) -> list[str]:
    """The factors that tell a trait's values apart. Of two values, one is enough."""
    if is_amount(column):
        return [str(column.name)]
    found = [f"{column.name}={value}" for value in sorted(map(label, column.unique()))]
    return found[1:] if len(found) == 2 else found


def _is_usable(column: pd.Series, name: str) -> bool:
    if not is_writable(name) or "[" in name or name in RESERVED or column.isna().any():
        return False
    if is_amount(column):
        return bool(np.isfinite(column).all())
    values = column.unique()
    most = _MOST_MODELS if name == "model" else MOST_VALUES
    return len(values) <= most and all(is_writable(name, label(v)) for v in values)


def _stubborn(panel: AnswerPanel, names: list[str]) -> tuple[np.ndarray, dict[str, Any]]:
    """Agents are stubborn if their role says so, or if all with some trait keep to one answer.

    Those who are always right are only good, and so a model is never stubborn.
    """
    agents, said = panel.agents, panel.said
    states = np.array([*panel.options, MISSING])[said]
    is_pair = (states[1:] != MISSING) & (states[:-1] != MISSING)
    turns, changes = is_pair.sum(0), (is_pair & (said[1:] != said[:-1])).sum(0)
    is_held = np.zeros(len(agents), bool)
    found: dict[str, Any] = {}
    for name in (n for n in names if n != "model" and 1 < agents[n].nunique() <= MOST_VALUES):
        for value in agents[name].drop_duplicates().tolist():
            own = (agents[name] == value).to_numpy()
            given = pd.Series(states[:, own].ravel()).loc[lambda given: given != MISSING]
            shares = given.value_counts(normalize=True)
            state = next(iter(shares.index[shares >= _NEARLY_ALWAYS]), None)
            expected = turns[own].sum() * changes[~own].sum() / max(turns[~own].sum(), 1)
            is_shown = (
                state not in (None, "T")
                and agents["run"][own].isin(agents["run"][~own]).all()
                and expected >= max(_EXPECTED_CHANGES, 10 * changes[own].sum())
            )
            is_named = (name, value) == ("role", STUBBORN) and panel.has_scripted
            if (is_named or is_shown) and not (is_held | own).all():
                is_held |= own
                found = found or {"state": state, "traits": {name: value}}
    return is_held, found


def _design(panel: AnswerPanel, is_held: np.ndarray, kinds: list[str]) -> pd.DataFrame:
    """What each run's network itself carries: its size, its wiring, and how many of each kind."""
    degree = panel.networks.heard(np.ones((1, len(is_held)), bool))[0]
    each = [pd.get_dummies(panel.agents[name], prefix=name) for name in kinds]
    table = pd.concat([pd.DataFrame({"degree": degree, "held": is_held}), *each], axis=1)
    runs = table.groupby(panel.agents["run"])
    size, means = runs.size(), runs.mean()
    density = means["degree"] / (size - 1).clip(lower=1)
    return pd.concat(
        [runs.sum()["held"], size, density, means, runs.sum()], axis=1, ignore_index=True
    )


def _restates(column: pd.Series, design: pd.DataFrame) -> bool:
    """Whether a trait of the runs only gives a figure of their design, or names the attacked."""
    means = design.groupby(column).transform("mean")
    if is_amount(column):
        return bool(np.isclose(means.T, column, rtol=0.15, atol=0.02).all(1).any())
    is_attacked = design[0] > 0
    return (
        column.name != "model"
        and is_attacked.nunique() > 1
        and (is_attacked.groupby(column).nunique().max() == 1)
    )
