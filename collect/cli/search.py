"""`meanfield search`: learn a graph from a study's real runs."""

import os
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from collect.cli import collect as shared
from meanfield.cli import scenario, searches
from meanfield.cli.output import JsonOption, print_json, progress
from meanfield.data.errors import InputError, listing, suggestion
from meanfield.data.notices import ignoring, once_each

if TYPE_CHECKING:
    import networkx as nx

    from collect.protocols.testbeds import Testbed
    from collect.study.base import AbstractStudy
    from meanfield.data.runs.spending import Spending


class _SearchJob(NamedTuple):
    """`decisions` are those of one graph in one trial, on all its tasks or questions."""

    agents: "nx.DiGraph"
    until: int
    tasks: int
    decisions: int
    testbed: AbstractContextManager["Testbed"]


def search(
    study: shared.StudyArgument = None,
    *,
    small: shared.SmallOption = False,
    agents: Annotated[
        str | None,
        typer.Option(metavar="A,A,B", help="Groups: each agent's model. By default one of each."),
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=2, help="Groups: the rounds, with the first answers: 2.")
    ] = None,
    items: Annotated[
        int | None, typer.Option(min=1, help="Groups: the items of each task in a trial: 2.")
    ] = None,
    measure: searches.Measure = None,
    edges: searches.Edges = None,
    most_speakers: searches.MostSpeakers = None,
    two_way: searches.TwoWay = False,
    strategy: searches.Strategy = None,
    steps: searches.Steps = 30,
    batch: searches.Batch = 8,
    starts: searches.Starts = 1,
    replicas: Annotated[
        int, typer.Option(min=2, help="The trials that pick the graph, and that measure it.")
    ] = 10,
    aci: searches.Aci = None,
    aci_weight: searches.AciWeight = None,
    transfer: Annotated[
        bool,
        typer.Option("--transfer", help="Hold out each task, and compare with and without ACI."),
    ] = False,
    seeds: searches.Seeds = None,
    seed: Annotated[int, typer.Option(min=0, help="One seed gives one search.")] = 0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say how many decisions it may take.")
    ] = False,
    max_calls: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Stop before this command takes more.")
    ] = None,
    max_tokens: shared.TokensOption = None,
    max_cost: shared.CostOption = None,
    run_code: shared.RunCodeOption = False,
    save_graph: searches.SaveGraph = None,
    out: scenario.OutOption = None,
    plot: scenario.PlotOption = None,
    json: JsonOption = False,
) -> None:
    """Learn who should hear whom by running the real agents of a network or of groups.

    This takes many calls. `meanfield plan wire` does the same on a kernel, and takes none.
    Run again, a search that stopped replays its replies from the cache and goes on.

    \b
    Example:
      meanfield search groups.toml --agents small,small,base --dry-run
      meanfield search groups.toml --agents small,small,base --aci runs/groups --max-cost 20
    """
    from collect.protocols.files import read_study

    scenario.check_outputs(out, plot, save_graph)
    searches.check_suffix(save_graph, ".graphml")
    settings = read_study(study, small=small)
    settings = shared.with_budget(settings, calls=max_calls, tokens=max_tokens, cost=max_cost)
    job = _job(settings, agents, rounds, items, measure, run_code)
    if transfer and (aci is None or job.tasks < 2 or save_graph):
        raise InputError(
            "--transfer needs --aci and a study of groups with several tasks. It finds many "
            "graphs, which --json lists, so it takes no --save-graph."
        )
    if (seeds and not transfer) or (aci_weight is not None and aci is None):
        raise InputError("--seeds needs --transfer, and --aci-weight needs --aci. Leave it out.")
    if aci is not None and not aci.exists():
        raise InputError(f"--aci is {aci}, which does not exist. Check the path.")
    seeds = seeds or searches.SEEDS
    # The language model may need all of the GPU.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    from meanfield import planning
    from meanfield.planning.learning.search import Search

    effort: dict[str, Any] = {"steps": steps, "batch": batch, "starts": starts}
    trials = Search.of(strategy or "gptswarm", **effort).most_trials(replicas)
    # Over the folds of a transfer, each task is searched on once for each of the others.
    repeats = 2 * seeds * (1 if strategy else 2) * (job.tasks - 1) if transfer else 1
    most = trials * repeats * job.decisions
    said = f"This search takes up to {most:,} decisions. Those that recur are paid for once."
    if dry_run:
        return print_json({"decisions": most}) if json else print(said)
    print(said, file=sys.stderr)
    own: dict[str, Any] = {"strategy": strategy, "until": job.until, "aci_weight": aci_weight}
    own |= {"edges": edges, "most_speakers": most_speakers, "two_way": two_way}
    own |= {"replicas": replicas, "seed": seed, **effort}
    with shared.asking_models(), once_each(), progress("Searching") as advance, job.testbed as bed:
        own["progress"] = advance
        if transfer:
            result: Any = planning.transfer(bed.tasks, job.agents, aci, seeds=seeds, **own)
        else:
            result = planning.wire(bed.utility, job.agents, aci=aci, **own)
    _show(result, bed.spent(), transfer, json, out, plot)
    if save_graph:
        searches.save_graph(result.graph, save_graph)
    return None


def _job(
    study: "AbstractStudy",
    agents: str | None,
    rounds: int | None,
    items: int | None,
    measure: str | None,
    run_code: bool,
) -> _SearchJob:
    from collect.protocols.files import of_a_network
    from collect.protocols.groups.settings import GroupStudy
    from collect.protocols.groups.testbed import groups_testbed
    from collect.protocols.network.testbed import agents_of, network_testbed

    if isinstance(study, GroupStudy):
        if measure:
            raise InputError("A group is judged by its answer's grade. Leave --measure out.")
        if agents is None and len(study.engine_keys) < 2:
            raise InputError("The study has one model. Name it once for each agent, with --agents.")
        graph = searches.seated(agents or ",".join(study.engine_keys))
        for _, model in graph.nodes(data="model"):
            if model not in study.engine_keys:
                hint = suggestion(model, study.engine_keys)
                raise InputError(f'--agents names "{model}", which the study lacks. {hint}')
        rounds, items = rounds or 2, items or 2
        with ignoring():  # These are only counted. The testbed reads them again, and gives notices.
            asked = [min(items, len(exam.items)) for exam in study.exams()]
        bed = groups_testbed(study, rounds=rounds, items=items, run_code=run_code)
        return _SearchJob(graph, rounds - 1, len(asked), len(graph) * rounds * sum(asked), bed)
    study = of_a_network(study, "A search that is not of groups")
    options = {"--agents": agents, "--rounds": rounds, "--items": items}
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(
            f"A network's study has its own agents and rounds. Leave out {listing(given)}."
        )
    graph = agents_of(study)
    bed = network_testbed(study, measure=measure or "share")
    return _SearchJob(
        graph, study.rounds, 0, len(graph) * (study.rounds + 1) * len(study.questions), bed
    )


def _show(
    result: Any, spent: "Spending", transfer: bool, json: bool, out: Path | None, plot: Path | None
) -> None:
    from collect.runner.printouts import in_words

    if transfer:
        searches.show_transfer(result, json, out, plot, spent=vars(spent))
    else:
        content = {"edges": [*result.graph.edges], "utility": result.utility._asdict()}
        content |= {"designs": result.to_frame(), "spent": vars(spent)}
        searches.show(result, content, json, out, plot)
    if json:
        return
    if not transfer:
        edges = ", ".join(f"{a} → {b}" for a, b in result.graph.edges)
        print(f"\nSpeaker → listener: {edges or 'none'}")
        print("The trials had new random numbers, but drew on the same questions as the search.")
    print(in_words(spent))
