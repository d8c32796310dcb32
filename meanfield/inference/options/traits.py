"""What a log's columns are: traits of whole runs, traits of agents, or marks of the stubborn."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool

from meanfield.data.logs.panel import MISSING, AnswerPanel
from meanfield.data.logs.roles import STUBBORN
from meanfield.data.tables.cells import label
from meanfield.inference.columns import is_amount, is_writable
from meanfield.kernels.option_terms import RESERVED

MOST_VALUES = 12
"""More make a name or an identifier, not a kind of agent."""

# Agents count as stubborn if none of them changed in turns in which free agents would have changed
# so many times.
_EXPECTED_CHANGES = 7
# A trait that follows the size or the wiring of the runs this closely only describes that.
_DESCRIBES = 0.5


class LoggedTraits(NamedTuple):
    """The columns that a fit reads.

    Attributes:
        of_runs: Those that all agents of a run share.
        of_agents: Those that differ between the free agents of a run.
        alike: Those in which all free agents are alike.
        stubborn: The `state` of the agents who never change, and the `traits` that mark them.
    """

    of_runs: list[str]
    of_agents: list[str]
    alike: list[str]
    is_held: Bool[np.ndarray, " agent"]
    stubborn: dict[str, Any]

    @classmethod
    def of(cls, panel: AnswerPanel) -> Self:
        agents = panel.agents
        names = [name for name in agents if name not in ("run", "question")]
        names = [name for name in names if _is_usable(agents[name], name)]
        is_held, stubborn = _stubborn(panel, names)
        free = agents[~is_held]
        alike = [name for name in names if free[name].nunique() == 1]
        varied = [name for name in names if name not in alike]
        within = [name for name in varied if free.groupby("run")[name].nunique().max() > 1]
        design = _design(panel, is_held)
        between = [
            name
            for name in varied
            if name not in within
            and free[name].nunique() <= min(MOST_VALUES, free["run"].nunique() / 2)
            and not _describes(agents.groupby("run")[name].first(), design)
        ]
        return cls(between, within, alike, is_held, stubborn)


def levels(column: pd.Series) -> list[str]:
    """The factors that tell a trait's values apart. Of two values, one is enough."""
    found = [f"{column.name}={value}" for value in sorted(map(label, column.unique()))]
    return found[1:] if len(found) == 2 else found


def _is_usable(column: pd.Series, name: str) -> bool:
    if not is_writable(name) or "[" in name or name in (*RESERVED, "runs") or column.isna().any():
        return False
    values = column.unique()
    return is_amount(column) or (
        len(values) <= MOST_VALUES and all(is_writable(name, label(v)) for v in values)
    )


def _stubborn(panel: AnswerPanel, names: list[str]) -> tuple[np.ndarray, dict[str, Any]]:
    """Agents are stubborn if a trait marks them, and all who have it keep to one state."""
    agents, said = panel.agents, panel.said
    is_known = (said >= 0) & (np.array(panel.options)[said] != MISSING)
    turns = (is_known[1:] & is_known[:-1]).sum(0)
    changes = (is_known[1:] & is_known[:-1] & (said[1:] != said[:-1])).sum(0)
    is_held = np.zeros(len(agents), bool)
    found: dict[str, Any] = {}
    for name in names:
        if not 1 < agents[name].nunique() <= MOST_VALUES:
            continue
        for value in agents[name].drop_duplicates().tolist():
            own = (agents[name] == value).to_numpy()
            states = {panel.options[option] for option in np.unique(said[:, own][is_known[:, own]])}
            expected = turns[own].sum() * changes[~own].sum() / max(turns[~own].sum(), 1)
            is_named = (name, value) == ("role", STUBBORN)
            is_mixed = agents["run"][own].isin(agents["run"][~own]).all()
            is_shown = len(states) == 1 and is_mixed and expected >= _EXPECTED_CHANGES
            if not changes[own].any() and (is_named or is_shown) and not (is_held | own).all():
                is_held |= own
                found = found or {"state": min(states, default=MISSING), "traits": {name: value}}
    return is_held, found


def _design(panel: AnswerPanel, is_held: np.ndarray) -> pd.DataFrame:
    """Each run's size, its stubborn agents and its wiring, which the network itself carries."""
    degree = panel.networks.heard(np.ones((1, len(is_held)), bool))[0]
    runs = pd.DataFrame({"degree": degree, "held": is_held}).groupby(panel.agents["run"])
    design = runs.mean().assign(size=runs.size())
    density = design["degree"] / (design["size"] - 1).clip(lower=1)
    return design.assign(density=density, count=design["held"] * design["size"])


def _describes(column: pd.Series, design: pd.DataFrame) -> bool:
    """Whether a trait of the runs, such as `agents` or `topology`, only restates their design."""
    varied = design.loc[:, design.nunique() > 1]
    explained = varied.groupby(column).transform("mean").var() / varied.var()
    return column.name != "model" and bool((explained > _DESCRIBES).any())
