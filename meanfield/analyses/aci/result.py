"""What `aci` returns, and its findings in a few sentences."""

import textwrap
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from meanfield.analyses.aci.scale import CHANCE
from meanfield.data.errors import InputError, listing, suggestion
from meanfield.plots.words import extremes, some_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Hu and Bentler's cut-offs.
_GOOD_CFI, _GOOD_RMSEA = 0.95, 0.06


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Intelligence:
    """A collective-intelligence analysis. docs/aci.md describes each table's columns.

    A part that the scores cannot support is None or NaN, and `missing` says why.

    Attributes:
        pairs: The number of independent groups: those that differ only in rounds count once.
        variance_share: The first eigenvalue's share of the correlation matrix, as a fraction.
        bartlett_p: How often unrelated tasks would correlate as much.
        chi2, df, p, cfi, rmsea: The fit of the one-factor model.
        statistics: Bootstrap intervals for the figures above.
        validity: Each task's correlation with the ACI of the other tasks.
        explained: The number of groups in the regression and the forests.
        r2: That of the regression.
        left_out: Why each indicator that the regression lacks was left out.
    """

    tasks: tuple[str, ...]
    pairs: int
    extraction: str
    mean_correlation: float
    variance_share: float
    bartlett_p: float
    chi2: float = np.nan
    df: int | None = None
    p: float = np.nan
    cfi: float = np.nan
    rmsea: float = np.nan
    statistics: pd.DataFrame
    correlations: pd.DataFrame
    components: pd.DataFrame
    loadings: pd.DataFrame | None = None
    validity: pd.DataFrame
    individuals: pd.DataFrame | None = None
    explained: int = 0
    regression: pd.DataFrame | None = None
    r2: float = np.nan
    left_out: dict[str, str] = field(default_factory=dict)
    importances: pd.DataFrame | None = None
    new_groups: pd.DataFrame | None = None
    new_tasks: pd.DataFrame | None = None
    missing: dict[str, str] = field(default_factory=dict)
    _groups: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Each `group`, with its `aci`, that score's interval, and its indicators."""
        return self._groups.copy()

    def to_dict(self) -> dict[str, object]:
        """Every field, with `to_frame()` as `groups`."""
        return {one.name.lstrip("_"): getattr(self, one.name) for one in fields(self)}

    def tables(self) -> dict[str, pd.DataFrame]:
        """The fields that are tables, by name."""
        return {k: v for k, v in self.to_dict().items() if isinstance(v, pd.DataFrame)}

    def plot(self, part: str = "groups", *, ax: "Axes | None" = None) -> "Figure":
        """Draw one of `tables()`, such as `"correlations"`, `"validity"` or `"importances"`."""
        from meanfield.analyses.aci.figures import PLOTS

        tables = {name: table for name, table in self.tables().items() if name in PLOTS}
        if not isinstance(part, str) or part not in tables:
            raise InputError(f'there is no "{part}" to plot. {suggestion(part, tables)}')
        return PLOTS[part](tables[part], ax=ax)

    def __repr__(self) -> str:
        return "\n".join(
            textwrap.fill(f"{topic.capitalize()}: {text}", 100, subsequent_indent="  ")
            for topic, text in findings(self).items()
        )


def findings(found: Intelligence) -> dict[str, str]:
    """A sentence or two on each part, or on why it is missing."""
    groups, figures = found.to_frame(), found.statistics
    paired = f" of {found.pairs} designs" if found.pairs < len(groups) else ""
    best = groups.iloc[groups["aci"].argmax()]
    row = f" (row {best.name})" * bool((groups["group"] == best["group"]).sum() > 1)
    said = {
        "scores": f"{len(groups):,} groups{paired}, on the tasks {listing(found.tasks, 20)}. "
        f"The highest ACI is {best['aci']:.1f}, of {listing([best['group']])}{row}.",
        "factor": f"The mean correlation of two tasks is "
        f"{_ranged(figures.loc['mean_correlation'], 'z.3f')}. The first component holds "
        f"{_ranged(figures.loc['variance_share'], '.1%')} of the variance, and the second "
        f"{found.components['share'].iloc[1]:.1%}.",
        "fit": found.missing.get("confirmatory") or _fit(found),
    }
    if found.bartlett_p > CHANCE:
        said["factor"] += (
            f" Unrelated tasks could correlate as much (Bartlett's p = {found.bartlett_p:.2f}), so "
            "these scores show no common factor, and ACI may be noise."
        )
    if found.validity["r"].notna().any():
        said["validity"] = (
            f"A task's correlation with the ACI of the others is {extremes(found.validity['r'])}."
        )
    if found.individuals is not None:
        g = found.individuals["intelligence"]
        said["models"] = f"Alone, their intelligence is {extremes(g, '.1f')}."
    if "indicators" in found.missing:
        return said | {"indicators": found.missing["indicators"]}
    said["indicators"] = found.missing.get("regression") or _regression(found)
    return said | _forests(found)


def _fit(found: Intelligence) -> str:
    if not found.df:
        return (
            "Three tasks leave one factor no degrees of freedom (df = 0), so its fit cannot be "
            "tested and has no CFI or RMSEA. Add a fourth task."
        )
    met = (found.cfi >= _GOOD_CFI) + (found.rmsea <= _GOOD_RMSEA)
    p = "p < 0.001" if found.p < 0.001 else f"p = {found.p:.3f}"
    verdict = (
        "With so little correlation to account for, that says little."
        if found.bartlett_p > CHANCE
        else f"That meets {('neither', 'one', 'both')[met]} of the usual marks of a good fit, "
        f"CFI ≥ {_GOOD_CFI} and RMSEA ≤ {_GOOD_RMSEA}."
    )
    return (
        f"One factor gives χ²({found.df}) = {found.chi2:.3f} ({p}), CFI {found.cfi:.3f} and RMSEA "
        f"{found.rmsea:.3f}. {verdict}"
    )


def _regression(found: Intelligence) -> str:
    assert found.regression is not None
    table = found.regression
    clear = table.loc[table["low"] * table["high"] > 0, "estimate"]
    named = ", ".join(f"{name} ({value:+.2f})" for name, value in clear.items()) or "none"
    return (
        f"In {found.explained:,} groups, a regression on them explains {found.r2:.0%} of ACI's "
        f"variance. Coefficients whose interval excludes 0: {named}."
    ) + "".join(_left_out(found.left_out, why) for why in dict.fromkeys(found.left_out.values()))


def _left_out(reasons: dict[str, str], why: str) -> str:
    names = [name for name, own in reasons.items() if own == why]
    return f" Left out: {', '.join(names)}, {'each of ' * (len(names) > 1)}which {why}."


def _forests(found: Intelligence) -> dict[str, str]:
    if found.importances is None or found.new_groups is None or found.new_tasks is None:
        return {"forests": found.missing["forests"]}
    shares = found.importances.iloc[:, 0].nlargest(3)
    named = ", ".join(f"{name} ({share:.0%})" for name, share in shares.items() if share)
    tasks = found.new_tasks
    better, worse, ahead = (
        which.sum() or "none"
        for which in (tasks["low"] > 0, tasks["high"] < 0, tasks["new_groups"] > tasks["average"])
    )
    return {
        "importance": f"A random forest for ACI relies most on {named or 'no indicator'}.",
        "new groups": _new_groups(found.new_groups),
        "new tasks": "Predicted ACI follows a held-out task better than the average of the other "
        f"tasks does on {some_of((tasks['gain'] > 0).sum(), len(tasks), 'task')}. "
        f"Going by the intervals, it is better on {better} and worse on {worse}. For groups that "
        f"are new too, it is ahead on {ahead}.",
    }


def _new_groups(table: pd.DataFrame) -> str:
    pairs, paper = table.iloc[0], table.iloc[1]
    if pd.isna(pairs["r2"] + paper["r2"]):
        return "Too few groups differ for one half to predict the other. Add groups or tasks."
    return (
        f"With a pair kept in one fold, ACI is predicted with R² {pairs['r2']:z.2f} and a mean "
        f"reciprocal rank of {pairs['mrr']:.2f} (chance: {pairs['mrr_chance']:.2f}). The paper's "
        f"split, which parts pairs, gives {paper['r2']:z.2f} and {paper['mrr']:.2f}."
    )


def _ranged(row: pd.Series, form: str) -> str:
    estimate, low, high = (format(value, form) for value in row)
    return estimate if row.hasnans else f"{estimate} (95% interval {low} to {high})"
