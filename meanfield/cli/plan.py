"""The `plan` command: a verb for each function of `meanfield.planning`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from meanfield.cli import scenario, searches
from meanfield.cli.options import with_options
from meanfield.cli.plan_options import Shared, parse_prices, parse_trait
from meanfield.cli.plan_outputs import deliver
from meanfield.cli.plan_transfer import transfer
from meanfield.cli.scenario import ControlOption, GraphArgument, KernelArgument

plan = typer.Typer(no_args_is_help=True)

Target = Annotated[float, typer.Option(help="The share of truthful agents that a run must reach.")]
Probability = Annotated[float, typer.Option(help="How likely a run must be to reach it.")]
Levels = Annotated[
    str | None,
    typer.Option(metavar="LOW:HIGH:POINTS", help="The values allowed. By default those fitted."),
]
Trait = Annotated[
    list[str],
    typer.Option(
        metavar="NAME=VALUE", help="What the chosen agents get. stubborn=H holds a state."
    ),
]
Prices = Annotated[
    str | None,
    typer.Option(
        metavar="decision=60,speaker=9",
        help="The tokens of one decision. By default, as in the kernel's data.",
    ),
]


@plan.callback()
def _plan() -> None:
    """Design a network from a kernel: its control, placement, graph, size and tolerance.

    Each plan has an interval and its gain over a simple rule. --study writes a test of it.

    \b
    Example:
      meanfield plan place flan-t5-base network.graphml --trait context=supporting -k 10 --u 1
    """


@plan.command()
@with_options
def least_u(
    shared: Shared,
    kernel: KernelArgument,
    graph: GraphArgument,
    target: Target,
    probability: Probability = 0.9,
    u: Levels = None,
) -> None:
    """Find the least constant u that reaches a target.

    \b
    Example:
      meanfield plan least-u flan-t5-base network.graphml --target 0.4 --study trial.toml
    """
    levels = None if u is None else scenario.parse_numbers(u, "--u")
    _run("least_u", shared, kernel, graph, target=target, probability=probability, u=levels)


@plan.command()
@with_options
def schedule(
    shared: Shared,
    kernel: KernelArgument,
    graph: GraphArgument,
    target: Target,
    probability: Probability = 0.9,
    u: Levels = None,
    pieces: Annotated[
        int | None,
        typer.Option(min=1, help="How many values u takes. By default one a round, up to 10."),
    ] = None,
) -> None:
    """Find the u(t) with the least sum that reaches a target.

    \b
    Example:
      meanfield plan schedule kernel.json 20 --target 0.8 --u 0:6:61 --start H
    """
    levels = None if u is None else scenario.parse_numbers(u, "--u")
    goal = {"target": target, "probability": probability}
    _run("schedule", shared, kernel, graph, u=levels, pieces=pieces, **goal)


@plan.command()
@with_options
def place(
    shared: Shared,
    kernel: KernelArgument,
    graph: GraphArgument,
    trait: Trait,
    k: Annotated[int, typer.Option("-k", "--k", min=0, help="How many agents get it.")],
    u: ControlOption = None,
) -> None:
    """Choose who gets the good documents, or the stronger model.

    The kernel must have been learnt with that trait. A study's agents have a context, which is
    "supporting" for a good document. --json lists the chosen agents, and --save-graph marks them.

    \b
    Example:
      meanfield plan place flan-t5-base network.graphml --trait context=supporting -k 10 --u 1
    """
    _run("place", shared, kernel, graph, trait=parse_trait(trait), k=k, u=u)


@plan.command()
@with_options
def wire(
    shared: Shared,
    kernel: KernelArgument,
    graph: GraphArgument,
    edges: searches.Edges = None,
    tokens: Annotated[float | None, typer.Option(help="The most that one run may take.")] = None,
    most_speakers: searches.MostSpeakers = None,
    u: ControlOption = None,
    prices: Prices = None,
    measure: searches.Measure = "share",
    two_way: searches.TwoWay = False,
    strategy: Annotated[
        str | None,
        typer.Option(
            metavar="slopes|gptswarm|g-designer",
            help="Follow the mean field's slopes, or learn from simulated trials.",
        ),
    ] = None,
    steps: searches.Steps = None,
    batch: searches.Batch = None,
    starts: searches.Starts = None,
    aci: searches.Aci = None,
    aci_weight: searches.AciWeight = None,
) -> None:
    """Choose who hears whom, within a budget of edges or tokens.

    GRAPH gives the agents and their traits, or their number. Its edges are for comparison.

    \b
    Example:
      meanfield plan wire flan-t5-base network.graphml --edges 150 --save-graph better.graphml
      meanfield plan wire math.json agents.graphml --until 2 --strategy g-designer --aci runs/groups
    """
    budget = {"edges": edges, "tokens": tokens, "most_speakers": most_speakers}
    goal = {"u": u, "measure": measure, "two_way": two_way, "aci": aci, "aci_weight": aci_weight}
    search = {"strategy": strategy, "steps": steps, "batch": batch, "starts": starts}
    _run("wire", shared, kernel, graph, prices=parse_prices(prices), **budget, **goal, **search)


plan.command()(transfer)


@plan.command()
@with_options
def size(
    shared: Shared,
    kernel: KernelArgument,
    graphs: Annotated[
        list[Path], typer.Argument(metavar="GRAPH", help="Graph files, or numbers of agents.")
    ],
    measure: Annotated[
        str, typer.Option(metavar="majority|plurality|share", help="What should be high.")
    ] = "majority",
    target: Annotated[float | None, typer.Option(help="The measure that is good enough.")] = None,
    slack: Annotated[float, typer.Option(help="Else, how far below the best is as good.")] = 0.01,
    budget: Annotated[float | None, typer.Option(help="The most that one run may cost.")] = None,
    u: ControlOption = None,
    prices: Prices = None,
) -> None:
    """Find how many agents and rounds are worth paying for.

    \b
    Example:
      meanfield fit answers.csv --edges complete --out kernel.json
      meanfield plan size kernel.json 3 5 9 15 --until 5 --plot costs.png
    """
    goal = {"measure": measure, "target": target, "slack": slack, "budget": budget}
    own = goal | {"u": u, "prices": parse_prices(prices)} | shared.arguments(graphs[0])
    deliver(
        shared,
        kernel,
        lambda plans, opened: plans.size(opened, [*map(shared.network, graphs)], **own),
    )


@plan.command()
@with_options
def tolerance(
    shared: Shared,
    kernel: KernelArgument,
    graph: GraphArgument,
    trait: Trait,
    target: Target = 0.5,
    probability: Probability = 0.9,
    u: ControlOption = None,
) -> None:
    """Count the misled or stubborn agents that a network bears.

    --plot draws the outcome against their number.

    \b
    Example:
      meanfield plan tolerance flan-t5-base network.graphml --trait stubborn=H --target 0.3 --u 1
    """
    goal = {"target": target, "probability": probability}
    _run("tolerance", shared, kernel, graph, trait=parse_trait(trait), u=u, **goal)


def _run(name: str, shared: Shared, kernel: Path, graph: Path, **own: Any) -> None:
    def make(plans: Any, opened: Any) -> Any:
        network = shared.network(graph, is_linked=name != "wire")
        return getattr(plans, name)(opened, network, **own, **shared.arguments(graph))

    deliver(shared, kernel, make)
