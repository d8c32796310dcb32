"""The `forecast` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from meanfield.cli import logs, scenario
from meanfield.cli.options import EdgeOptions, with_options
from meanfield.cli.output import JsonOption, print_check, print_json, print_table, spinner
from meanfield.data.errors import InputError, suggestion
from meanfield.data.notices import once_each
from meanfield.kernels.shelf import on_shelf

if TYPE_CHECKING:
    import numpy as np

    from meanfield.data.graphs.wiring import Wiring


@with_options
def forecast(
    of_edges: EdgeOptions,
    kernel: Annotated[Path, typer.Argument(metavar="LOG|KERNEL", help="A log, or a saved kernel.")],
    graph: scenario.GraphArgument,
    u: scenario.ControlOption = None,
    times: Annotated[
        str,
        typer.Option(metavar="LOW:HIGH:POINTS", help="When to report, or just the last time."),
    ] = "10",
    start: scenario.StartOption = None,
    clock: scenario.ClockOption = None,
    closure: scenario.ClosureOption = None,
    question: scenario.QuestionOption = None,
    replicas: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="About how many runs to simulate. By default, fewer for a larger network.",
        ),
    ] = None,
    by_agent: Annotated[
        bool,
        typer.Option("--by-agent", help="From a kernel: each agent's chances at the last time."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the simulated runs.")] = 0,
    run: scenario.RunOption = None,
    nodes: scenario.NodesOption = None,
    trait: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Give every agent this trait. Repeatable."),
    ] = None,
    stubborn: scenario.StubbornOption = None,
    among: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Count only the agents with this trait. Repeatable."
        ),
    ] = None,
    truth: logs.TruthOption = None,
    edges: logs.EdgesOption = None,
    log_clock: logs.LogClockOption = None,
    states: logs.StatesOption = None,
    columns: logs.ColumnsOption = None,
    leading_wrong: logs.LeadingWrongOption = False,
    out: scenario.OutOption = None,
    plot: scenario.PlotOption = None,
    json: JsonOption = False,
) -> None:
    """Forecast the share of agents in each state, and the chance of a right majority.

    The bands allow for uncertainty about how agents respond. From a kernel, the equations'
    shares are shown beside the simulated runs. Questions are forecast one by one, and the outcomes
    averaged. To compare several numbers of agents and rounds at once, use `meanfield plan size`.

    \b
    Examples:
      meanfield forecast answers.csv 7 --edges complete --times 3
      meanfield forecast kernel.json network.graphml --u 0.5 --times 20 --start T=0.3,H=0.3,D=0.4
    """
    scenario.check_outputs(out, plot)
    with spinner("Forecasting"), once_each():
        from meanfield.cli import outlooks
        from meanfield.cli.plan_options import parse_pairs

        # With the log's edges too, --undirected is for whichever does not state its direction.
        has_edges = edges not in (None, "complete")
        reading = replace(of_edges.reading(), keep_stated=has_edges)
        network = graph, run, nodes, reading
        stubborn = scenario.usual_stubborn(graph, run, stubborn)
        asked = outlooks.ForecastOptions(
            _times(times), u, scenario.parse_start(start), clock, question, stubborn, replicas, seed
        )
        asked = asked._replace(among=parse_pairs(among or [], "--among"))
        if not _is_kernel(kernel):
            if by_agent or closure:
                option = "--by-agent" if by_agent else "--closure"
                raise InputError(f"{option} needs a kernel. Make one with meanfield fit {kernel}")
            log = logs.open_log(
                kernel,
                edges,
                states,
                columns,
                leading_wrong,
                reading if has_edges else None,
                truth,
                log_clock,
            )
            wiring = _with_traits(scenario.open_wiring(*network), trait or [], log.traits)
            made = outlooks.from_log(log, wiring, asked)
        elif edges or states or columns or leading_wrong or truth or log_clock:
            raise InputError(f"{kernel} is a kernel. Leave out the options that describe a log.")
        elif by_agent and closure:
            raise InputError("--by-agent has equations of its own. Leave out --closure.")
        else:
            opened = scenario.open_kernel(kernel, question, whole=True)
            read = [
                *(opened.ranges or {}).get("traits", ()),
                *getattr(opened.options, "traits", ()),
            ]
            given = opened, _with_traits(scenario.open_wiring(*network), trait or [], read), asked
            made = outlooks.by_agent(*given) if by_agent else outlooks.from_kernel(*given, closure)
    scenario.write_outputs(made.table, made.draw, out, plot)
    if json:
        print_json(made.about | {"forecast": made.table, "check": made.check})
    else:
        print_table(made.table[made.shown].round(3), made.heading)
        print_check(made.check)


def _is_kernel(path: Path) -> bool:
    """Whether a file begins as a saved kernel does. Its reader names any fault in it."""
    if on_shelf(path):
        return True
    try:
        with path.expanduser().open("rb") as file:
            head = file.read(2**16).replace(b"\0", b"")
    except OSError:
        return path.suffix.lower() == ".json"
    is_object = head.lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n").startswith(b"{")
    return is_object and any(key in head for key in (b'"states":', b'"coefficients"'))


def _with_traits(wiring: "Wiring", texts: list[str], known: list[str]) -> "Wiring":
    """The network, with the values of --trait in place of its own."""
    from meanfield.cli.plan_options import parse_pairs

    table = wiring.attributes.reindex(range(len(wiring.agents)))
    for name, value in parse_pairs(texts, "--trait").items():
        if name not in known:
            hint = suggestion(name, known)
            raise InputError(f'--trait names "{name}", which is no trait in the log. {hint}')
        table[name] = value
    return replace(wiring, attributes=table) if texts else wiring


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
