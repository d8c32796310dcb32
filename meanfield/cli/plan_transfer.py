"""`meanfield plan transfer`: the leave-one-task-out test, on the simulator."""

from pathlib import Path
from typing import Annotated, Any

import typer

from meanfield.cli import scenario, searches
from meanfield.cli.output import JsonOption, progress
from meanfield.cli.plan_options import parse_pairs
from meanfield.data.errors import InputError
from meanfield.data.notices import once_each


def transfer(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A run folder of groups, or a table of scores.")
    ],
    agents: Annotated[str, typer.Option(metavar="A,A,B", help="Each agent's model.")],
    kernel: Annotated[
        list[str] | None,
        typer.Option(metavar="TASK=FILE", help="A task's kernel. A run folder needs none."),
    ] = None,
    until: Annotated[int, typer.Option(min=1, help="The rounds after the first answers.")] = 1,
    start: scenario.StartOption = None,
    measure: searches.Measure = "majority",
    edges: searches.Edges = None,
    most_speakers: searches.MostSpeakers = None,
    two_way: searches.TwoWay = False,
    strategy: searches.Strategy = None,
    aci_weight: searches.AciWeight = None,
    steps: searches.Steps = None,
    batch: searches.Batch = None,
    starts: searches.Starts = None,
    seeds: searches.Seeds = None,
    seed: Annotated[int, typer.Option(min=0, help="For the searches and the runs.")] = 0,
    out: scenario.OutOption = None,
    plot: scenario.PlotOption = None,
    json: JsonOption = False,
) -> None:
    """Test whether a bonus for predicted ACI gives graphs that carry over to a new task.

    Each task is held out in turn. Graphs are searched for on the others, by both strategies
    unless one is named, and scored on it. All runs are simulated, so it costs no tokens.

    \b
    Example:
      meanfield plan transfer runs/groups --agents small,small,base,base --plot transfer.png
    """
    scenario.check_outputs(out, plot)
    graph, files = searches.seated(agents), parse_pairs(kernel or [], "--kernel")
    settings: dict[str, Any] = {"until": until, "measure": measure, "aci_weight": aci_weight}
    settings |= {"edges": edges, "most_speakers": most_speakers, "two_way": two_way}
    settings |= {"strategy": strategy, "steps": steps, "batch": batch, "starts": starts}
    settings |= {
        "start": scenario.parse_start(start),
        "seeds": seeds or searches.SEEDS,
        "seed": seed,
    }
    with once_each(), progress("Searching") as advance:
        from meanfield import planning

        tasks = _kernels(table, files)
        result = planning.transfer(tasks, graph, table, progress=advance, **settings)
    searches.show_transfer(result, json, out, plot)


def _kernels(table: Path, files: dict[str, str]) -> dict[str, Any]:
    from meanfield.data.logs import read_log
    from meanfield.data.protocols import protocol_at
    from meanfield.inference.tasks import task_kernels

    if files:
        return {task: scenario.open_kernel(Path(file), None) for task, file in files.items()}
    if not table.exists():
        raise InputError(f"{table} does not exist. Check the path.")
    if protocol_at(table) != "groups":
        raise InputError(
            f"{table} is no run folder of groups, so it has no replies from which to fit kernels. "
            "Give each task's, as in --kernel Math=math.json --kernel Game=game.json."
        )
    if len(kernels := task_kernels(read_log(table))) < 2:
        raise InputError(
            f"{table} has fewer than two tasks on which agents were both right and wrong. Collect "
            "more items, or easier ones."
        )
    return kernels
