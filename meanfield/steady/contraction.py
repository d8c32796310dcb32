"""Whether a network has one equilibrium, by the theorem's bound and by the true slope.

The theorem is Theorem 1 of "Collaborative QA using Interacting LLMs".
"""

from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import PyTree

from meanfield.data.errors import InputError
from meanfield.dynamics.accuracy import OVERFLOW, masked, report_error, report_failures
from meanfield.dynamics.arguments import Numbers, Start
from meanfield.dynamics.averaging.averager import Order
from meanfield.dynamics.averaging.orders import as_order
from meanfield.dynamics.batches import Batched, as_jax, take
from meanfield.dynamics.closures.mean_field import MeanFieldClosure
from meanfield.dynamics.extrapolation import note_extrapolation
from meanfield.dynamics.population import Population
from meanfield.dynamics.setting import BatchMember, extremes
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.tracing import full_precision, is_traced
from meanfield.steady.problem import steady_setting
from meanfield.steady.roots import starts
from meanfield.steady.slopes import Findings, Survey, examine

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CELLS = 1023
_NEVER = 1e-100
_MOST_EXACT_TERMS = 2e6

Each: TypeAlias = PyTree
"""A plain number or flag, or an array of them over a grid or a batch."""

ASSUMPTIONS = {
    "A1": "monotone social influence: hearing more of the first state must not count against it",
    "A2": "smoothness: utilities must have a bounded slope in the share heard",
    "A3": "non-degenerate switching: every agent must have some chance to change",
    "A4": "incentive direction: raising u must not count against the first state",
}


class Contraction(eqx.Module):
    """Whether Φ contracts. Over a grid of u, or a batch of kernels, each value is an array.

    The theorem is for two states. With more, its quantities are None.

    Attributes:
        slope: The supremum of ‖Φ′‖, in the 1-norm along the simplex.
        ceiling: A proved upper bound on the slope, or None if the slope was only sampled.
        s_h, s_t: S_H and S_T, the steepest ∂Δ/∂q from the second state and from the first.
        eta: η, the least A + B.
        assumptions: Whether each of "A1" to "A4" holds.
        error: The estimated numerical error in `slope` at the points sampled.
        failures: Why each failed member failed. Its values are masked, and its row left out.
    """

    u: Each
    slope: Each
    ceiling: Each
    s_h: Each
    s_t: Each
    eta: Each
    assumptions: dict[str, Each]
    error: float
    failures: dict[int, str]

    @property
    def bound(self) -> Each:
        """The theorem's bound on the slope, max(S_H, S_T) / 4η. It is infinite where η is 0."""
        if self.eta is None:
            return None
        xp: ModuleType = jnp if is_traced(self) else np
        steepest = xp.maximum(self.s_h, self.s_t) + (self.eta == 0)
        with np.errstate(over="ignore"):
            return _plain(steepest / xp.maximum(4 * self.eta, 5e-324))

    @property
    def unique(self) -> Each:
        """Whether the slope is below 1. If it is not, there may still be just one equilibrium."""
        return _plain(self.slope < 1)

    @property
    def proved(self) -> Each:
        """Whether uniqueness is proved for all θ, and not only seen at the points sampled."""
        return self.unique & (False if self.ceiling is None else self.ceiling < 1)

    @property
    def probability_unique(self) -> float:
        """The share of a batch's draws that contract, and so have just one equilibrium.

        Others may have just one too, so this is a lower bound. A sweep of the draws counts them.
        """
        if np.ptp(self.u):
            raise InputError(
                "this is a check over a grid of u, so it has no probability. Check a batch of "
                "kernels at one u, or sweep it for the probability at each u."
            )
        return float(self.to_frame()["unique"].mean())

    @property
    def failed(self) -> list[str]:
        """The assumptions that fail anywhere."""
        return [name for name, holds in self.assumptions.items() if not np.all(holds)]

    def to_frame(self) -> pd.DataFrame:
        """One row for each u or kernel, indexed by its place in the batch."""
        columns = {"u": self.u, "slope": self.slope, "unique": self.unique, "proved": self.proved}
        columns |= {"ceiling": self.ceiling, "bound": self.bound, "S_H": self.s_h, "S_T": self.s_t}
        columns |= {"eta": self.eta, **self.assumptions}
        given = {name: np.ravel(np.asarray(x)) for name, x in columns.items() if x is not None}
        return pd.DataFrame(given).drop(index=list(self.failures))

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The slope and the theorem's bound against u, or the slopes of a batch at one u."""
        from meanfield.plots.bifurcation import plot_slope_draws, plot_slopes

        frame = self.to_frame().sort_values("u")
        if self._is_draws:
            return plot_slope_draws(frame["slope"].to_numpy(), ax=ax)
        return plot_slopes(frame["u"], frame["slope"], frame.get("bound"), ax=ax)

    def __repr__(self) -> str:
        if is_traced(self):
            return "Contraction(traced)"
        frame = self.to_frame()

        def span(column: str) -> str:
            ends = dict.fromkeys(f"{x:.4g}" for x in (frame[column].min(), frame[column].max()))
            return f"{column} {' to '.join(ends)}"

        shown = [name for name in ("u", "slope", "bound", "S_H", "S_T", "eta") if name in frame]
        cases = {
            "One equilibrium, proved": frame["proved"],
            "One equilibrium, by sampling the slope (not proved)": frame["unique"]
            > frame["proved"],
            "Not a contraction, so see equilibria for how many there are": ~frame["unique"],
        }
        lines = [f"Contraction({', '.join(map(span, shown))})"]
        for text, where in cases.items():
            if where.any():
                lines.append(text + ("." if where.all() else f": {where.sum()} of {len(where)}."))
        if self._is_draws:
            chance = self.probability_unique
            lines.append(f"The probability of just one equilibrium is at least {chance:.3g}.")
        return "\n".join(lines + [f"{name} fails ({ASSUMPTIONS[name]})." for name in self.failed])

    @property
    def _is_draws(self) -> bool:
        return np.size(self.u) > 1 and not np.ptp(self.u)


def _plain(value: object) -> Each:
    return value.item() if isinstance(value, np.generic) else value


def contraction(
    kernel: AbstractKernel,
    population: Population,
    *,
    u: Numbers = 0.0,
    clock: str | None = None,
    start: Start = None,
    order: Order | None = None,
) -> Contraction:
    """Check whether Φ is a contraction, which leaves room for only one equilibrium.

    For two states this checks the assumptions A1 to A4, gives the theorem's bound, and proves an
    upper bound on the true slope. For more states the slope is sampled. It works under `jit`,
    `vmap` and `grad`.

    Args:
        kernel: How one agent chooses, or a batch of kernels.
        population: Who hears how many.
        u: The control, or a grid of it.
        clock: By default the kernel's own, else `"node"`.
        start: As in `solve`. It is needed only on the edge clock, if some agents hear nobody.
        order: Of the neighbourhood averages. A proof needs exact ones, the default for two states.
    """
    closure = MeanFieldClosure(steady_setting(kernel, population, clock, start, u))
    setting, (members, is_batch) = closure.setting, closure.setting.members()
    note_extrapolation(kernel, "u", members.u)
    order = as_order(order)
    if order is None and setting.k == 2 and sum(setting.heard) <= _MOST_EXACT_TERMS:
        order = "exact"
    if setting.scenario.is_traced:
        return _traced(closure, members, is_batch, closure.traced_order(order))
    order, averaging = closure.choose_order(members, 1e-7, order)

    found = _findings(closure, members, order, is_batch)
    if found.eta is not None:
        # Where nobody switches, Φ has no value, let alone a slope.
        stuck = np.isnan(found.slope) & (found.eta < _NEVER)
        found.slope[stuck], found.eta[stuck] = np.inf, 0
    failed = np.isnan(found.slope)
    reasons = dict.fromkeys(np.flatnonzero(failed).tolist(), OVERFLOW)
    failures = report_failures("contraction", reasons, len(failed))
    if found.ceiling is not None and (close := (found.slope < 1) & (found.ceiling >= 1)).any():
        finer = _findings(closure, take(members, close), order, is_batch, 32 * _CELLS + 31)
        found.slope[close], found.ceiling[close] = finer.slope, finer.ceiling
    error = 1e-9
    if averaging:
        rows = np.flatnonzero(~failed)[extremes(take(members, ~failed))]
        rough = _findings(closure, take(members, rows), order, is_batch, rough=True)
        error += float(np.abs(rough.slope - found.slope[rows]).max())
        report_error(error, 1e-3, order, "some agents almost never change")

    def shaped(values: np.ndarray) -> Each:
        return masked(values, failed) if is_batch else values[0].item()

    slope, ceiling, s_h, s_t, eta, assumptions = jax.tree.map(shaped, _theorem(found))
    u = np.array(members.u) if is_batch else members.u[0].item()
    return Contraction(u, slope, ceiling, s_h, s_t, eta, assumptions, error, failures)


def _theorem(found: Findings) -> tuple[Each, Each, Each, Each, Each, dict[str, Each]]:
    if found.by_share is None:
        return found.slope, found.ceiling, None, None, None, {}
    s_t, s_h = abs(found.by_share).max(-2).T
    assumptions = {
        "A1": found.by_share.min((-2, -1)) >= -1e-12,
        "A2": s_h + s_t < np.inf,
        "A3": found.eta > 0,
        "A4": found.by_u >= -1e-12,
    }
    return found.slope, found.ceiling, s_h, s_t, found.eta, assumptions


@full_precision()
def _traced(
    closure: MeanFieldClosure, members: BatchMember, is_batch: bool, order: Order
) -> Contraction:
    """One pass, inside the caller's transformation."""
    members = as_jax(members)

    def findings(rough: bool) -> Findings:
        found = _examine_each(as_jax(_survey(closure, order, _CELLS, rough)), members)
        return found if is_batch else take(found, 0)

    found, error = findings(False), 1e-9 + 100 * jnp.finfo(members.u.dtype).eps
    if order != "exact":
        error += jax.lax.stop_gradient(jnp.abs(findings(True).slope - found.slope).max())
    return Contraction(members.u if is_batch else members.u[0], *_theorem(found), error, {})


@eqx.filter_jit
def _examine_each(survey: Survey, members: BatchMember) -> Findings:
    return jax.vmap(examine, in_axes=(None, 0))(survey, members)


def _findings(
    closure: MeanFieldClosure,
    members: BatchMember,
    order: Order,
    shard: bool,
    cells: int = _CELLS,
    rough: bool = False,
) -> Findings:
    survey = _survey(closure, order, cells, rough)
    work, (points, k) = survey.model.work, survey.points.shape
    size = min(64 * work, 2**22) + work + points * len(survey.degrees)
    return Batched(examine, survey, size=size, shard=shard, vectorise=shard and k == 2)(members)


def _survey(closure: MeanFieldClosure, order: Order, cells: int, rough: bool) -> Survey:
    setting, model = closure.setting, closure.equations(order, rough=rough)
    k, work = setting.k, model.work
    prove = k == 2 and model.averager.is_exact and not setting.draws_error
    if k == 2:
        points = np.linspace([0.0, 1.0], [1.0, 0.0], cells + 1)
    else:
        points = starts(k, max(2 * k + 1, min(cells, int(1e10 / (k * work)))))
    spacing = len(points) ** (-1 / (k - 1))
    zooms = 24 if work < 1e7 else 6
    degrees = np.array(setting.heard, float)
    return Survey(model, degrees, setting.traits, points, np.array(spacing), zooms, prove)
