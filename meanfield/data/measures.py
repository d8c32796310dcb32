"""What a design is judged by, whether its runs are simulated or real."""

import numpy as np

from meanfield.data.errors import one_of

MEASURES = {"majority": "the chance of a majority", "share": "the share"}
VOTES = MEASURES | {"plurality": "the chance of a plurality"}
"""With the one that needs a forecast, which knows the rival answers."""


def check_measure(measure: object) -> None:
    one_of(measure, MEASURES, "measure")


def measured(shares: np.ndarray, measure: str) -> np.ndarray:
    """Runs' last shares, or for a majority 1 where that is more than half, and ½ for a tie."""
    return (shares > 0.5) + (shares == 0.5) / 2 if measure == "majority" else shares


def leads(votes: np.ndarray) -> np.ndarray:
    """1 where the first along the last axis has the most votes. A tie is shared, and none is 0."""
    is_top = (votes == votes.max(-1, keepdims=True)) & (votes > 0)
    return is_top[..., 0] / np.maximum(is_top.sum(-1), 1)
