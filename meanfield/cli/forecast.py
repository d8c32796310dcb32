"""The `forecast` command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from meanfield.cli import scenario
from meanfield.cli.output import JsonOption, print_json, print_table, spinner
from meanfield.data.errors import InputError, SolverError

if TYPE_CHECKING:
    import numpy as np


def forecast(
    kernel: scenario.KernelArgument,
    graph: scenario.GraphArgument,
    u: Annotated[
        float | None,
        typer.Option(help="The control. By default the middle of the fitted range, else 0."),
    ] = None,
    times: Annotated[
        str,
        typer.Option(metavar="LOW:HIGH:POINTS", help="When to report, or just the last time."),
    ] = "10",
    start: scenario.StartOption = None,
    clock: scenario.ClockOption = None,
    question: scenario.QuestionOption = None,
    replicas: Annotated[
        int, typer.Option(min=0, help="Simulated runs for each question. 0 leaves them out.")
    ] = 200,
    seed: Annotated[int, typer.Option(min=0, help="For the simulated runs.")] = 0,
    run: scenario.RunOption = None,
    nodes: scenario.NodesOption = None,
    undirected: scenario.UndirectedOption = False,
    stubborn: scenario.StubbornOption = None,
    out: scenario.OutOption = None,
    plot: scenario.PlotOption = None,
    json: JsonOption = False,
) -> None:
    """Forecast the share of agents in each state, by the mean field and by simulation.

    Where questions differ, each is forecast on its own and the outcomes are averaged.

    \b
    Example:
      meanfield forecast kernel.json network.graphml --u 0.5 --times 20 --start T=0.3,H=0.3,D=0.4
    """
    scenario.check_outputs(out, plot)
    with spinner("Forecasting"):
        import numpy as np
        import pandas as pd

        from meanfield.dynamics.extrapolation import usual_u
        from meanfield.dynamics.frames import state_columns
        from meanfield.dynamics.simulate import simulate
        from meanfield.dynamics.solve import solve
        from meanfield.kernels.effects import over_questions

        law = scenario.open_kernel(kernel, question)
        u = usual_u(law) if u is None else u
        weights = np.ones(law.batch_shape)
        if not law.batch_shape:
            law, weights = over_questions(law)
        first = law.initial if start is None else None
        wiring, population = scenario.open_network(
            graph, run, nodes, undirected, stubborn, law, first
        )
        when, begin = _times(times), scenario.parse_start(start)
        path = _whole(solve(law, population, begin, when, u=u, clock=clock))
        shares = np.average(path.shares, axis=0, weights=weights)
        columns = {"time": when} | state_columns("share", law.states, shares)
        simulated: dict[str, np.ndarray] = {}
        if replicas:
            options: Any = {"replicas": replicas, "seed": seed, "stubborn": stubborn}
            runs = _whole(simulate(law, wiring, begin, when, u=u, clock=clock, **options))
            simulated = _summary(runs.shares, weights)
            for name, values in simulated.items():
                columns |= state_columns(name, law.states, values)
            columns["majority"] = np.average(runs.majority, axis=0, weights=weights)
        table = pd.DataFrame(columns)

    def draw(ax: Any) -> Any:
        from meanfield.plots.shares import plot_both

        return plot_both(when, shares, [*simulated.values()], law.states, clock=path.clock, ax=ax)

    scenario.write_outputs(table, draw, out, plot)
    if json:
        about = {"states": law.states, "clock": path.clock, "u": u, "error": path.error}
        print_json(about | {"forecast": table})
        return
    print(
        f"At u = {u:g} on the {path.clock} clock. share: the mean field (error {path.error:.0e})."
    )
    if replicas:
        print("simulated, low, high: the mean and middle 90% of simulated runs, for this kernel.")
        print(f"majority: the chance that more than half the agents are in {law.states[0]}.")
    print_table(table.round(3))


def _times(text: str) -> "np.ndarray":
    """One number stands for every whole time up to it, or about 20 of them if there are many."""
    import numpy as np

    given = scenario.parse_numbers(text, "--times", 11)
    if given.ndim:
        return given
    if given < 0:
        raise InputError(f"--times is {text}. Count time from the start, at 0.")
    last = float(given)
    return np.append(np.arange(0, last, max(1, last // 20)), last)


def _whole(result: Any) -> Any:
    """An average over questions cannot leave one out."""
    for draw, reason in result.failures.items():
        raise SolverError(f"forecast failed for member {draw} of the kernel: {reason}")
    return result


def _summary(shares: "np.ndarray", weights: "np.ndarray") -> dict[str, "np.ndarray"]:
    """The mean and middle 90% of runs [question, replica, time, state]."""
    import numpy as np

    runs, each = np.concatenate(shares), weights.repeat(shares.shape[1])
    low, high = np.quantile(runs, [0.05, 0.95], axis=0, weights=each, method="inverted_cdf")
    return {"simulated": np.average(runs, axis=0, weights=each), "low": low, "high": high}
