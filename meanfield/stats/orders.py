"""Random orders."""

import numpy as np


def shuffled(is_among: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """For each row, its own order of some places along the last axis. The rest come after."""
    order = np.full(shape, shape[-1], np.int32)
    count = int(is_among.sum())
    order[..., is_among] = rng.permuted(
        np.broadcast_to(np.arange(count), (*shape[:-1], count)), axis=-1
    )
    return order
