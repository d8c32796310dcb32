"""The `sweep` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meanfield.cli import scenario
from meanfield.cli.options import EdgeOptions, with_options
from meanfield.cli.output import JsonOption, print_json, print_table, spinner
from meanfield.data.errors import InputError, notice

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 11


@with_options
def sweep(
    of_edges: EdgeOptions,
    kernel: scenario.KernelArgument,
    graph: Annotated[
        list[Path],
        typer.Argument(
            metavar="GRAPH...",
            help=f"{scenario.GRAPH_HELP} Give several to compare their flips by size.",
        ),
    ],
    u: Annotated[
        str | None,
        typer.Option(
            metavar="LOW:HIGH:POINTS",
            help="The control's grid, or its one value. By default the fitted range, else 0:1.",
        ),
    ] = None,
    over: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TERM=LOW:HIGH:POINTS",
            help="A coefficient to sweep, or a committed minority: stubborn=H=0:0.5 holds up to "
            "half of the agents at H.",
        ),
    ] = None,
    until: Annotated[
        float, typer.Option(metavar="TIME", help="When a run is judged to have flipped.")
    ] = 100,
    flips: Annotated[
        bool,
        typer.Option("--flips", help="Find every flip, even where the runs will take long."),
    ] = False,
    closure: scenario.ClosureOption = None,
    clock: scenario.ClockOption = None,
    start: scenario.StartOption = None,
    question: scenario.QuestionOption = None,
    run: scenario.RunOption = None,
    nodes: scenario.NodesOption = None,
    stubborn: scenario.StubbornOption = None,
    out: scenario.OutOption = None,
    plot: scenario.PlotOption = None,
    json: JsonOption = False,
) -> None:
    """Find where a network flips, and where it settles, as u, a coefficient or a minority varies.

    A flip is where half of the simulated runs lose the majority that they began with. Beside the
    flips stand the equations' equilibria and folds. In most studies, u is how much of the
    supporting passage an agent sees, from 0 to 1.

    \b
    Examples:
      meanfield sweep kernel.json network.graphml --u 0:2:201 --plot branches.png
      meanfield sweep kernel.json network.graphml --u 0:2 --over share=1:6:51 --out phases.csv
      meanfield sweep kernel.json 24 200 1000 --over stubborn=H=0:0.5 --until 50
      meanfield sweep draws.json network.graphml --u 0:2
      meanfield sweep flan-t5-base runs/demo --question bridge
    """
    scenario.check_outputs(out, plot)
    with spinner("Tracing the branches, and running the network"):
        from meanfield.data.clocks import Clock
        from meanfield.dynamics.extrapolation import fitted_range, lacks_u, usual_u
        from meanfield.dynamics.population import Population
        from meanfield.forecasting.dealing import usual_deals
        from meanfield.forecasting.roles import rules_used, traits_read
        from meanfield.steady.sweep import sweep as sweep_kernel

        opened = scenario.open_kernel(kernel, question)
        if opened.effects:
            notice("Questions differ, and this is the median one. Choose another with --question.")
        pairs = [text.rpartition("=") for text in over or []]
        if not all(term for term, _, _ in pairs):
            raise InputError("--over needs a term and its grid, as in --over share=1:6:51.")
        grids = {term: scenario.parse_numbers(grid, "--over", 51) for term, _, grid in pairs}
        if len(grids) < len(pairs):
            raise InputError("--over names one term twice. Give each term one grid.")
        if lacks_u(opened) and not grids:
            notice("This kernel's log had no u, so u changes nothing. Try --over stubborn=H=0:0.5.")
        low, high = fitted_range(opened) or (0, 1)
        usual = str(usual_u(opened)) if grids else f"{low}:{high}"
        control = scenario.parse_numbers(usual if u is None else u, "--u")
        control = control if grids else control.reshape(-1)
        begin, by_edge = scenario.parse_start(start), Clock.of(clock or opened.clock, None).by_edge
        # First answers matter only where some agents never update.
        rules = rules_used(opened, begin if by_edge else "any")
        populations = []
        for path in graph:
            wiring = scenario.open_wiring(path, run, nodes, of_edges.reading())
            wiring = usual_deals(opened, wiring, begin).evenly(wiring)
            by, held = traits_read(rules, wiring), scenario.usual_stubborn(path, run, stubborn)
            populations.append(Population.from_graph(wiring, by, stubborn=held))
        if len(graph) > 1 and (opened.batch_shape or len(grids) + control.ndim > 1):
            raise InputError("several graphs take one grid, and a single kernel. Give one graph.")
        result = sweep_kernel(
            opened,
            populations if len(graph) > 1 else populations[0],
            u=control,
            over=grids,
            clock=clock,
            closure=closure or "auto",
            until=until,
            start=begin,
        )
        table = result.to_frame()
        flipped = result.flip_intervals() if flips else None
        content = _content(result, table, flipped) if json else None
        said = "" if json else repr(result)
    scenario.write_outputs(table, result.plot, out, plot)
    if content is not None:
        print_json(content)
        return
    print(said)
    if flipped is not None:
        print_table(flipped, "\nFlips, with 90% intervals and how long they take")
    if hasattr(result, "hysteresis"):
        print_table(
            _thinned(table), "\nThe equations' equilibria (--out or --json gives every row)"
        )
    if _are_draws(result):
        unique = result.probability_unique.reset_index()
        print_table(_thinned(unique), "\nThe probability of exactly one equilibrium")
        if len(result) > _SHOWN:
            return
    if len(result.bifurcations):
        print_table(result.bifurcations, "\nThe equations' bifurcations")


def _content(result: Any, table: "pd.DataFrame", flipped: "pd.DataFrame | None") -> dict[str, Any]:
    from meanfield.steady.diagram import quick_flips

    content: dict[str, Any] = {"flips": quick_flips(result) if flipped is None else flipped}
    names = ("parameter", "hysteresis", "method", "tipping_points", "multistable", "bifurcations")
    content |= {name: getattr(result, name) for name in (*names, "error") if hasattr(result, name)}
    if _are_draws(result):
        content["tipping_intervals"] = result.tipping_intervals()
        content["probability_unique"] = result.probability_unique.reset_index()
    return content | {"equilibria": table}


def _are_draws(result: Any) -> bool:
    return getattr(result, "label", None) == "draw"


def _thinned(table: "pd.DataFrame") -> "pd.DataFrame":
    """The rows at a few evenly spaced values of the parameter."""
    import numpy as np

    parameter = table.iloc[:, 0]
    grid = np.unique(parameter)
    shown = grid[np.linspace(0, len(grid) - 1, _SHOWN).round().astype(int)]
    return table[parameter.isin(shown)].filter(regex="^(?!theta_)")
