"""The tables of the `forecast` command: from a log, from a saved kernel, and for each agent."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError
from meanfield.data.graphs.wiring import Wiring
from meanfield.data.logs import Log
from meanfield.dynamics.arguments import Start
from meanfield.dynamics.closures import as_closure
from meanfield.dynamics.extrapolation import at_u, usual_u
from meanfield.dynamics.frames import state_columns
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.trajectory import Trajectory
from meanfield.forecasting.dealing import usual_deals
from meanfield.forecasting.forecast import forecast
from meanfield.forecasting.forecaster import by_equations
from meanfield.forecasting.result import Forecast
from meanfield.forecasting.roles import rules_used, traits_read
from meanfield.kernels.base import AbstractKernel
from meanfield.kernels.ensemble import Ensemble

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_APART = 0.03


class ForecastOptions(NamedTuple):
    """The command's options, by the names that `forecast` has for them."""

    times: np.ndarray
    u: float | None
    start: Start
    clock: str | None
    question: str | None
    stubborn: str | None
    replicas: int | None
    seed: int
    among: dict[str, str] | None = None


class ForecastTable(NamedTuple):
    """A table, and how to present it. A terminal gets `heading` and the columns in `shown`."""

    about: dict[str, object]
    table: pd.DataFrame
    heading: str
    shown: list[str]
    draw: Callable[["Axes | None"], "Figure"]
    check: pd.DataFrame | None = None


def from_log(log: Log, wiring: Wiring, asked: ForecastOptions) -> ForecastTable:
    made = forecast(log, wiring, **asked._asdict())
    table = made.to_frame()
    lead = f"At u = {made.u:g}, on" if made.u or "u" in log.compact(["u"])[0] else "On"
    heading = f"{made}\n\n{lead} the {made.clock} clock. low, high: where 90% of runs fall."
    about = {"states": made.states, "clock": made.clock, "u": made.u, "error": made.error}
    shown = [name for name in table if not name.startswith(("consensus", "plurality_"))]
    if (made.plurality == made.majority).all():
        shown.remove("plurality")
    return ForecastTable(about, table, heading, shown, made.plot, made.check)


def from_kernel(
    kernel: AbstractKernel, wiring: Wiring, asked: ForecastOptions, closure: str | None
) -> ForecastTable:
    """The forecast that a plan would make, and beside it a closure's. With no runs, that alone."""
    path, u = _solved(kernel, wiring, asked, as_closure(closure or "auto"), 1e-6)
    states, equations = (
        path.states,
        f"the {path.method} equations (numerical error {path.error:.0e})",
    )
    lead, columns = f"on the {path.clock} clock. share:", {"time": asked.times}
    if asked.replicas == 0:
        _refuse_among(asked)
        columns |= state_columns("share", states, path.shares)
        heading = at_u(kernel, u, f"{lead} from {equations}, unchecked by simulated runs.")
        about = _about(path, u) | {"method": path.method}
        return ForecastTable(about, pd.DataFrame(columns), heading, [*columns], path.plot)
    made = forecast(kernel, wiring, **asked._replace(u=u)._asdict())
    for name, values in zip(("share", "low", "high"), (made.shares, *made.band()), strict=True):
        columns |= state_columns(name, states, values)
    columns["majority"] = made.majority
    lines = [
        at_u(kernel, u, f"{lead} the mean of simulated runs (standard error {made.error:.0e})."),
        "low, high: where 90% of the runs fall.",
        f"majority: the chance that more than half the agents are in {states[0]}.",
    ]
    about = _about(path, u) | {"error": made.error, "method": "simulation"}
    # Programs read the runs' mean from files by this name too.
    extra = state_columns("simulated", states, made.shares) | {"plurality": made.plurality}
    if asked.among:
        table = pd.DataFrame(columns | extra)
        return ForecastTable(about, table, "\n".join(lines), [*columns], made.plot, made.check)
    columns |= state_columns("equations", states, path.shares)
    lines.append(f"equations: the shares by {equations}.")
    if (apart := np.abs(path.shares - made.shares).max()) > _APART + 3 * made.error:
        lines.append(f"Here the equations are up to {apart:.2f} from the runs. Go by the runs.")
    table, draw = pd.DataFrame(columns | extra), partial(_draw, made, path)
    return ForecastTable(about, table, "\n".join(lines), [*columns], draw, made.check)


def by_agent(kernel: AbstractKernel, wiring: Wiring, asked: ForecastOptions) -> ForecastTable:
    """The mean field that knows who hears whom."""
    if asked.replicas:
        raise InputError("--by-agent simulates nothing. Leave out --replicas.")
    _refuse_among(asked)
    (path, u), last = _solved(kernel, wiring, asked, "per-agent", 1e-3), asked.times.argmax()
    chances = state_columns("chance", kernel.states, path.by_class[last])
    table = pd.DataFrame({"agent": wiring.agents} | chances)
    when = f"at time {asked.times[last]:g} on the {path.clock} clock"
    heading = at_u(kernel, u, f"{when}, by the mean field for each agent (error {path.error:.0e}).")
    return ForecastTable(_about(path, u), table, heading, list(table), path.plot)


def _solved(
    kernel: AbstractKernel, wiring: Wiring, asked: ForecastOptions, closure: str, tolerance: float
) -> tuple[Trajectory, float]:
    """A closure's forecast, averaged over questions, and the u that it is for."""
    u = usual_u(kernel) if asked.u is None else asked.u
    dealt = usual_deals(kernel, wiring, asked.start).evenly(wiring)
    by = traits_read(rules_used(kernel, asked.start), dealt)
    start, times, clock, stubborn = asked.start, asked.times, asked.clock, asked.stubborn
    scenario = Scenario.on_graph(
        kernel, dealt, start, times, u=u, clock=clock, stubborn=stubborn, by=by
    )
    return by_equations(
        Ensemble.at_estimate(kernel, asked.question), scenario, closure, tolerance
    ), u


def _refuse_among(asked: ForecastOptions) -> None:
    if asked.among:
        raise InputError(
            "--among needs simulated runs. Leave it out, or --replicas and --by-agent."
        )


def _about(path: Trajectory, u: float) -> dict[str, object]:
    return {"states": path.states, "clock": path.clock, "u": u, "error": path.error}


def _draw(made: Forecast, path: Trajectory, ax: "Axes | None") -> "Figure":
    from meanfield.plots.shares import plot_both

    curves = made.shares, made.band(), path.shares
    return plot_both(path.times, *curves, path.states, clock=path.clock, ax=ax)
