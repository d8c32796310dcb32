"""How results name and print the shares of states."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd


def state_columns(prefix: str, states: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
    """[row, state] as the columns `<prefix>_<state>`."""
    return {f"{prefix}_{state}": values[:, i] for i, state in enumerate(states)}


def over_time(
    axes: Sequence[str],
    times: np.ndarray,
    states: Sequence[str],
    failed: Collection[int],
    **curves: np.ndarray,
) -> pd.DataFrame:
    """Arrays [*axes, time, state] as one long table, without the draws that failed."""
    shape = next(iter(curves.values())).shape[:-1]
    *positions, moments = np.indices(shape).reshape(len(shape), -1)
    columns = dict(zip(axes, positions, strict=True)) | {"time": np.asarray(times)[moments]}
    for prefix, values in curves.items():
        columns |= state_columns(prefix, states, np.asarray(values).reshape(-1, len(states)))
    frame = pd.DataFrame(columns)
    return frame[~frame["draw"].isin(failed)].reset_index(drop=True) if failed else frame


def describe(states: Sequence[str], shares: np.ndarray) -> str:
    """Shares as text, such as "T 0.620, H 0.380"."""
    return ", ".join(f"{state} {share:.3f}" for state, share in zip(states, shares, strict=True))
