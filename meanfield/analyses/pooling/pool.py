"""One effect from several studies, each weighted by the inverse of its variance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from meanfield.analyses.pooling.arms import read_arms
from meanfield.analyses.pooling.effects import (
    MEASURES,
    Measure,
    TrialArm,
    has_zero_cell,
    is_double_zero,
)
from meanfield.data.errors import InputError, listing, notice, one_of
from meanfield.data.tables import Table
from meanfield.stats.heterogeneity import cochran_q, dersimonian_laird, reml, typical_variance
from meanfield.stats.intervals import tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

METHODS = {"fixed": "fixed effect", "dl": "DerSimonian-Laird", "reml": "REML"}
_SUMMARY = r"\s*((grand |sub-?)?totals?|overall|pooled)\s*(\(.*\)|:)?\s*"
_LARGEST = 1e60
# How far a total's mean may lie from that of all the rows, in standard deviations.
_ROUNDING = 0.01
_SPELLINGS = dict.fromkeys(["smd", "standardized-mean-difference"], "standardised-mean-difference")


@dataclass(frozen=True, eq=False, repr=False)
class Pooled:
    """What `pool` returns. A ratio is given as such, and its `std_error` and `tau2` for its log.

    Attributes:
        tau2: The variance of the true effects between studies. A fixed effect takes it to be 0.
        i2: The percentage of all variation that is between studies.
        q, q_p: Cochran's Q, and its p-value if all studies have one effect.
        left_out: Why each study that is not pooled was left out.
    """

    measure: str
    method: str
    level: float
    estimate: float
    low: float
    high: float
    std_error: float
    tau2: float
    i2: float
    q: float
    q_p: float
    left_out: dict[str, str]
    _studies: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Each pooled `study`, with its `estimate`, `low`, `high` and percentage `weight`."""
        return self._studies.copy()

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """A forest plot."""
        from meanfield.analyses.pooling.figures import plot_forest

        measure, whole = MEASURES[self.measure], (self.estimate, self.low, self.high)
        title = f"{measure.title}, with {100 * self.level:g}% intervals"
        if len(self._studies) > 1:
            title += f"\nI² = {self.i2:.0f}%, τ² = {self.tau2:.3g}"
        name = f"Pooled ({METHODS[self.method]})"
        return plot_forest(self._studies, name, whole, title, is_ratio=measure.is_ratio, ax=ax)

    def __repr__(self) -> str:
        count = len(self._studies)
        lines = [
            f"{MEASURES[self.measure].title} {self.estimate:.4g} ({100 * self.level:g}% interval "
            f"{self.low:.4g} to {self.high:.4g}), from {count} stud{'ies' if count > 1 else 'y'} "
            f"({METHODS[self.method]})."
        ]
        if count > 1:
            lines.append(
                f"τ² = {self.tau2:.4g}, I² = {self.i2:.1f}%, Q({count - 1}) = {self.q:.4g} "
                f"(p = {self.q_p:.2g})."
            )
        return "\n".join([*lines, *(f"Left out: {n}, {why}." for n, why in self.left_out.items())])


def pool(
    table: Table,
    *,
    measure: str = "risk-ratio",
    method: str = "reml",
    level: float = 0.95,
    keep_double_zeros: bool = False,
    columns: Mapping[str, str] | None = None,
) -> Pooled:
    """Pool the effect of an intervention against a comparator over studies.

    Args:
        table: A row for each study. docs/pooling.md lists the columns.
        measure: `"risk-ratio"`, `"odds-ratio"`, `"risk-difference"`, `"mean-difference"` or
            `"standardised-mean-difference"`.
        method: `"fixed"`, or random effects by `"dl"` (DerSimonian-Laird) or `"reml"`.
        level: That of the intervals.
        keep_double_zeros: Pool a ratio from studies in which nobody, or everybody, has the event.
        columns: The table's own name for each column that it calls otherwise.

    Returns:
        The pooled effect with its interval, the heterogeneity, and each study's own effect.
    """
    measure = one_of(_SPELLINGS.get(str(measure), measure), MEASURES, "measure")
    method, kind = one_of(method, METHODS, "method"), MEASURES[measure]
    z = special.ndtri(tails(level)[1])
    names, *arms = read_arms(table, kind.of_events, columns)
    studies, left_out = _effects(pd.Index(names, name="study"), arms, kind, keep_double_zeros)
    y, v = studies.to_numpy().T
    if (extreme := (abs(y) > _LARGEST) | (abs(np.log(v)) > np.log(_LARGEST))).any():
        raise InputError(
            f"{listing(studies.index[extreme])}: the numbers are too large or too small to pool. "
            "Check them, or use another unit."
        )
    q, df, tau2, i2 = cochran_q(y, v), len(y) - 1, 0.0, 0.0
    if df:
        between = (reml if method == "reml" else dersimonian_laird)(y, v)
        tau2 = 0.0 if method == "fixed" else between
        i2 = 100 * between / (between + typical_variance(v))
    w = 1 / (v + tau2)
    mean, error = np.average(y, weights=w), w.sum() ** -0.5
    # The pooled effect is one more row, after those of the studies.
    centre, reach = np.r_[y, mean], z * np.r_[np.sqrt(v), error]
    rows = pd.DataFrame({"estimate": centre, "low": centre - reach, "high": centre + reach})
    rows = np.exp(rows) if kind.is_ratio else rows
    each = rows[:-1].set_axis(studies.index).assign(weight=100 * w / w.sum())
    return Pooled(
        measure=measure,
        method=method,
        level=level,
        **rows.iloc[-1].to_dict(),
        std_error=float(error),
        tau2=float(tau2),
        i2=float(i2),
        q=float(q),
        q_p=float(special.chdtrc(df, q)) if df else np.nan,
        left_out=left_out,
        _studies=each.reset_index(),
    )


def _effects(
    names: pd.Index, arms: list[TrialArm], measure: Measure, keep_double_zeros: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The effects and variances of the studies that have them, and why the others do not."""
    with np.errstate(all="ignore"):
        y, v = measure.effect(*arms)
    is_summary = np.array(names.str.fullmatch(_SUMMARY, case=False), bool)
    reasons = {
        "which sums up other rows": is_summary | _is_total(arms, ~is_summary, measure),
        "which lacks a number": np.isnan(arms).any((0, 1)),
        "in which nobody or everybody has the event": is_double_zero(*arms)
        & (measure.is_ratio and not keep_double_zeros),
        "whose variance is 0 or undefined": ~(np.isfinite(y + v) & (v > 0)),
    }
    why = np.select([*reasons.values()], [*reasons], "")
    left_out, kept = {n: str(text) for n, text in zip(names, why, strict=True) if text}, why == ""
    said = "; ".join(f"{listing(names[why == text])}, {text}" for text in reasons if text in why)
    if not kept.any():
        raise InputError(f"no study can be pooled: {said}. Check the table.")
    if left_out:
        notice(f"Left out: {said}.")
    if measure.of_events and (empty := has_zero_cell(*arms) & kept).any():
        notice(f"A cell is empty in {listing(names[empty])}, so ½ is added to each of the four.")
    return pd.DataFrame({"effect": y, "variance": v}, names)[kept], left_out


def _is_total(arms: list[TrialArm], rows: np.ndarray, measure: Measure) -> np.ndarray:
    """Whether the first or the last of `rows` holds the sums of two others or more."""
    rows = rows & ~np.isnan(arms).any((0, 1))
    found = rows & np.isin(rows.cumsum(), [1, rows.sum()]) & (rows.sum() > 2)
    with np.errstate(all="ignore"):
        for size, value, sd in arms:
            found &= 2 * size == size[rows].sum()
            if measure.of_events:
                found &= 2 * value == value[rows].sum()
            else:
                found &= abs(value - value[rows] @ size[rows] / size[rows].sum()) <= _ROUNDING * sd
    return found
