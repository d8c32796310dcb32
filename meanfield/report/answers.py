"""The figures that go with the four answers of an assessment."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from meanfield.assessment.saboteurs import ATTACKED
from meanfield.assessment.stopping import HELD_OUT
from meanfield.assessment.wording import by_model
from meanfield.plots.assessments import plot_rules, plot_vote, plot_wirings
from meanfield.plots.panels import Panel, image

_MOST_MODELS = 9


def panels(tables: Mapping[str, pd.DataFrame]) -> dict[str, dict[str, Panel]]:
    """By topic, and then by model."""

    def each(name: str, draw: Callable[..., object]) -> dict[str, Panel]:
        models = [*by_model(tables[name]).items()][:_MOST_MODELS] if name in tables else []
        return {model: Panel(image(partial(draw, own), 3.6, 2.4), model) for model, own in models}

    def wirings(own: pd.DataFrame, *, ax: Axes) -> None:
        plot_wirings(own, _observed_accuracy(tables, own), ax=ax)

    def rules(own: pd.DataFrame, *, ax: Axes) -> None:
        is_shown = ~own["rule"].str.fullmatch(rf"{HELD_OUT}|after round [3-9]") | own["picked"]
        plot_rules(own[is_shown], ax=ax)

    return {
        "vote": each("vote", plot_vote),
        "stopping": each("stopping", rules),
        "saboteurs": each("tolerance", wirings),
    }


def _observed_accuracy(tables: Mapping[str, pd.DataFrame], tolerance: pd.DataFrame) -> float:
    """That of the log's runs like those of one model's `tolerance`, unless many were attacked."""
    model = tolerance["model"].iloc[0] if "model" in tolerance else ""
    if (
        not {"vote", "agents"} <= set(tables)
        or by_model(tables["agents"])[model]["flagged"].mean() > ATTACKED
    ):
        return np.nan
    vote = by_model(tables["vote"]).get(model, tables["vote"][:0])
    return next(iter(vote["debate"][vote["agents"] == tolerance["agents"].iloc[0]][::-1]), np.nan)
