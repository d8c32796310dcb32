"""What `fit_curves` returns."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from meanfield.data.errors import listing, notice
from meanfield.data.version import VERSION
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.frames import state_columns
from meanfield.inference.curves.errors import Spread
from meanfield.inference.curves.observed import Observed
from meanfield.inference.curves.search import Deviance, Objective
from meanfield.kernels.logit import Logit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class CurveFit:
    """A kernel fitted to a population's curves or end states.

    Attributes:
        kernel: The fitted kernel, with any coefficients that were held fixed.
        kl: The mean over rows of KL(observed ‖ fitted), with 0.001 added to each share.
        undetermined: One row for each change of the coefficients that the data cannot rule out.
        order: The order of the neighbourhood averages.
        error: Their estimated error at the fitted kernel.
    """

    kernel: Logit
    kl: float
    undetermined: pd.DataFrame
    order: Order
    error: float
    _summary: pd.DataFrame
    _observed: Observed
    _fitted: np.ndarray

    def summary(self) -> pd.DataFrame:
        """Each free term's `estimate`, `std_error`, 95% interval and whether it is `determined`."""
        return self._summary.copy()

    def to_frame(self) -> pd.DataFrame:
        """The summary, with the terms in a column."""
        return self._summary.reset_index()

    def curves(self) -> pd.DataFrame:
        """The data's rows, with the columns `observed_<state>` and `fitted_<state>`."""
        data = self._observed
        observed = state_columns("observed", data.states, data.shares)
        return data.keys.assign(**observed, **state_columns("fitted", data.states, self._fitted))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The data beside the fit: curves in a panel for each u, or end states against u."""
        from meanfield.plots.curves import plot_curves, plot_end_states

        data = self._observed
        shares = data.shares, self._fitted, data.states
        if data.times is None:
            return plot_end_states(data.u, *shares, ax=ax)
        return plot_curves(data.run, data.times, data.u, *shares, clock=self.kernel.clock, ax=ax)

    def __repr__(self) -> str:
        runs = len(self._observed.firsts)
        what = ("end state" if self._observed.times is None else "curve") + "s" * (runs != 1)
        table = self._summary.to_string(float_format="{:.4g}".format, index_names=False)
        return f"Fit to {runs:,} {what} on the {self.kernel.clock} clock; kl {self.kl:.3g}\n{table}"


def curve_fit(
    objective: Objective, z: np.ndarray, deviance: Deviance, errors: Spread, error: float
) -> CurveFit:
    """The result at a minimum, with a notice for whatever the data leave open."""
    model, scales = objective.model, objective.scales
    data, coefficients = model.data, objective.kernel(z).coefficients
    free = pd.Index(list(coefficients)[: len(z)], name="term")
    beta, covariance = z / scales, errors.covariance / np.outer(scales, scales)
    std_error = np.sqrt(np.diag(covariance)) if errors.freedom else np.full(len(z), np.inf)
    reach = stdtrit(max(errors.freedom, 1), 0.975) * std_error
    columns = {"estimate": beta, "std_error": std_error, "low": beta - reach, "high": beta + reach}
    summary = pd.DataFrame(columns | {"determined": errors.determined}, index=free)
    directions = errors.loose_directions()
    leaders = scales[np.abs(directions - 1).argmin(1)]
    undetermined = pd.DataFrame(directions / scales * leaders[:, None], columns=free)
    _report(data, summary, undetermined, deviance, errors)

    heard = model.setting.heard
    ranges = {"u": [data.u.min(), data.u.max()]} if "u" in data.keys else {}
    matrix = {"terms": list(free), "matrix": (covariance + covariance.T) / 2}
    kernel = Logit(
        data.states,
        coefficients,
        clock=model.setting.clock,
        covariance=matrix if errors.freedom else None,
        ranges=ranges | {"degree": [min(heard), max(heard)]},
        provenance={
            "end_states" if data.times is None else "curves": PurePath(data.origin).name,
            "runs": len(data.firsts),
            "undetermined": list(free[~errors.determined]),
            "version": VERSION,
        },
    )
    kl, fitted = (
        float((deviance.residuals**2).sum(1).mean() / 2),
        deviance.prediction.shares.clip(0, 1),
    )
    return CurveFit(kernel, kl, undetermined, model.order, error, summary, data, fitted)


def _report(
    data: Observed, summary: pd.DataFrame, changes: pd.DataFrame, deviance: Deviance, errors: Spread
) -> None:
    what = "end states" if data.times is None else "curves"
    if not errors.determined.all():
        moves = [
            ", ".join(f'"{term}" {size:+.2g}' for term, size in change.items() if size)
            for change in changes.to_dict("records")
        ]
        more = "curves over time, which show how fast agents switch"
        more = more if data.times is None else "runs from other starts"
        notice(
            f"The {what} cannot determine {listing(summary.index[~errors.determined], 20)}. The "
            f"fit is about as good after any of these changes: ({'); ('.join(moves)}). A weak "
            "prior picks among them, so do not read those estimates. Hold some terms with fixed=, "
            f"or add other values of u or {more}."
        )
    if not errors.freedom:
        notice(
            f"The {what} hold no more numbers than the fit uses up, so their noise is unknown and "
            "the standard errors are infinite. Add rows, or fit fewer terms."
        )
    if not np.all(stable := deviance.prediction.stable):
        notice(
            f"The fitted kernel has no stable equilibrium at u = {data.u[np.argmin(stable)]:g}, so "
            "an unstable one stands for that end state. Check that the run had come to rest."
        )
