"""Saying when a kernel is asked about situations unlike any that it was fitted on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike

from meanfield.data.errors import InputError, listing, notice
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.tracing import is_traced

_MEANINGS = {"u": "u", "degree": "degree (the number of neighbours heard)"}
# By the key `control` of a study.
_COUNTED = {"rationale": "tokens of rationale", "deliberation": "steps of deliberation"}


def fitted_range(kernel: AbstractKernel, name: str = "u") -> tuple[float, float] | None:
    """The range of u, or of the degree, that a kernel was fitted on, if it says."""
    match (kernel.ranges or {}).get(name):
        case [int() | float() as low, int() | float() as high]:
            return low, high
    return None


def counted_by_u(kernel: AbstractKernel) -> str | None:
    """What u counts, if the kernel's study allowed it only whole numbers."""
    study = (kernel.provenance or {}).get("study", {})
    return _COUNTED.get(str(study.get("control")))


def usual_u(kernel: AbstractKernel) -> float:
    """The middle of the fitted range, else 0. A count is rounded down."""
    middle = sum(fitted_range(kernel) or ()) / 2
    return middle // 1 if counted_by_u(kernel) else middle


def lacks_u(kernel: AbstractKernel) -> bool:
    """Whether it was fitted on a log that had none."""
    return bool(fitted_range(kernel, "degree")) and not fitted_range(kernel)


def at_u(kernel: AbstractKernel, u: float, sentence: str) -> str:
    """A sentence led by its value of u, unless the kernel was fitted on a log that had none."""
    if u == 0 and lacks_u(kernel):
        return sentence[0].upper() + sentence[1:]
    return f"At u = {u:g}, {sentence}"


def note_extrapolation(kernel: AbstractKernel, name: str, values: ArrayLike | None) -> None:
    """Give a notice if `values` of u, or of the degree, leave the fitted range."""
    fitted = fitted_range(kernel, name)
    if fitted is None or values is None or is_traced(values) or not np.size(values):
        return
    (low, high), slack = fitted, 1e-6 * np.abs(fitted).max()
    least, most = float(np.min(values)), float(np.max(values))
    if least < low - slack or most > high + slack:
        notice(
            f"This is extrapolation outside the fitted range: {_MEANINGS[name]} is "
            f"{_span(least, most)} here, and was {_span(low, high)} in the kernel's data."
        )


def check_amounts(on_nodes: pd.Series, logged: pd.Series, name: str) -> None:
    """A trait that is a number in the log must be one on the nodes, and should be in its range."""
    numbers = pd.to_numeric(on_nodes, errors="coerce")
    if numbers.isna().any():
        raise InputError(
            f'some nodes have {name} "{on_nodes[numbers.isna()].iloc[0]}", but in the log it '
            "is a number. Give them numbers."
        )
    if numbers.min() < logged.min() or numbers.max() > logged.max():
        notice(
            f'This is extrapolation outside the fitted range: "{name}" goes beyond the '
            f"{logged.min():g} to {logged.max():g} of the log."
        )


def note_dealing(lacking: Sequence[str]) -> None:
    notice(
        f"The graph's nodes have no {listing(lacking)}, which is dealt at random in the log's "
        "proportions. Who has what can matter greatly: set the attribute to forecast one placement."
    )


def _span(low: float, high: float) -> str:
    return f"{low:g}" if low == high else f"{low:g} to {high:g}"
