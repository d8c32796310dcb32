"""What a fit returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A kernel fitted to a log.

    Attributes:
        kernel: Of any kind, with its first-answer rule, question effects and covariance. By default
            that of a log of answers also has `options`, which forecasts and plans run.
        loglik: The log-likelihood of the transitions, given the first answers. It includes any
            control for agents' own preferences, which the kernel leaves out.
    """

    kernel: Any
    loglik: float
    _summary: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Each term's `estimate`, `std_error` and 95% interval from `low` to `high`.

        `clustered_error` allows for dependence within runs, where there are enough of them.
        `shrunk` marks terms that the log demanded, and that have a learnt prior. `separated`
        marks estimates that only a prior keeps finite, if there are any. A nested
        logit adds a row `mu(nest)` for each nest, and a mixed logit `sd(term)`. A table has a
        row for the chance of each answer in each situation.
        """
        return self._summary.copy()

    def to_frame(self) -> pd.DataFrame:
        """The summary, with the terms in a column."""
        return self._summary.reset_index()

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The estimates with their 95% intervals, or a table's chances against what was heard."""
        from meanfield.plots.coefficients import plot_coefficients
        from meanfield.plots.table import plot_table

        if self.kernel.kind == "table":
            return plot_table(self.kernel.to_frame(), self.kernel.states, ax=ax)
        columns = (self._summary[name].to_numpy() for name in ("estimate", "low", "high"))
        return plot_coefficients(list(self._summary.index), *columns, ax=ax)

    def __repr__(self) -> str:
        about, effects = self.kernel.provenance or {}, self.kernel.effects
        heading = f"Fit to {about['transitions']:,.12g} transitions"
        if "prompts" in about:
            heading += f" (the model's probabilities for {about['prompts']:,} prompts)"
        if effects is not None:
            heading += f", for the median of {len(effects['questions']):,} questions"
        most = 24 if self.kernel.kind == "table" else None
        table = self._summary.to_string(
            float_format="{:.4g}".format, index_names=False, max_rows=most
        )
        return f"{heading}; log-likelihood {self.loglik:.2f}\n{table}"
