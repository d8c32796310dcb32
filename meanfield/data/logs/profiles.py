"""The kinds of agent that a log's traits make."""

import numpy as np
import pandas as pd

MOST_VALUES = 12
"""More make a name or an identifier, not a kind of agent or of run."""

_MOST_PROFILES = 64


def profile_shares(agents: pd.DataFrame) -> pd.Series:
    """The share of agents with each set of traits. Of too many sets, an even sample stands in."""
    agents = agents.sort_values([*agents])
    if len(agents.drop_duplicates()) > _MOST_PROFILES:
        ranks = (np.arange(_MOST_PROFILES) + 0.5) / _MOST_PROFILES
        agents = agents.iloc[(ranks * len(agents)).astype(int)]
    return agents.astype(object).value_counts(normalize=True, sort=False)
