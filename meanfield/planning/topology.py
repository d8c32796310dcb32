"""The best network within a budget."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from meanfield.data.errors import InputError, at_most, listing, suggestion
from meanfield.data.graphs.wiring import Graph, Wiring
from meanfield.data.measures import check_measure
from meanfield.data.progress import Progress, unwatched
from meanfield.dynamics.arguments import Start, as_whole
from meanfield.forecasting.designs import Design
from meanfield.forecasting.result import Forecast
from meanfield.planning.budgets import agents_of, edges_for, space_of
from meanfield.planning.choosing import REPORT, best_of
from meanfield.planning.costs import Prices, prices_of
from meanfield.planning.estimates import final, gain
from meanfield.planning.learning import objectives
from meanfield.planning.learning.objectives import Bonus, Utility, with_bonus
from meanfield.planning.learning.policies import POLICIES
from meanfield.planning.learning.search import (
    Search,
    best_in_trials,
    check_agents,
    repeated,
)
from meanfield.planning.learning.space import Space
from meanfield.planning.plans import PLAN, arm
from meanfield.planning.problem import Fittable, Problem
from meanfield.planning.rewiring import at_random, promising
from meanfield.planning.surrogate import Surrogate
from meanfield.planning.topologies import GIVEN, RANDOM, MeasuredTopology, Topology, Tried

SLOPES = "slopes"
REPEATS = 20
_SHORTLIST, _MOST_REPEATS = 8, 10**6


def wire(
    kernel: Fittable | Utility,
    graph: Graph | int,
    start: Start = None,
    *,
    edges: int | None = None,
    tokens: float | None = None,
    until: float = 10,
    u: float | None = None,
    prices: Any = None,
    most_speakers: int | None = None,
    two_way: bool = False,
    measure: str | None = None,
    strategy: str | None = None,
    steps: int | None = None,
    batch: int | None = None,
    starts: int | None = None,
    aci: Any = None,
    aci_weight: float | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Topology | MeasuredTopology:
    """Choose who hears whom, so that utility + `aci_weight` × predicted ACI is highest.

    It may leave some of the budget unspent, since an edge can do harm.

    Args:
        kernel: A kernel to simulate, or a function that runs the real thing: `utility(graphs,
            seed)` gives one score for each graph. Of the options it takes only `nodes`, `seed`,
            and `replicas`, the number of trials (20) that pick the graph and that measure it.
        start, until, u, **options: As in `place`.
        graph: The agents and their attributes, or their number. Any edges are for comparison.
        edges: The most edges to use. By default, as many as the graph has. If it has none, a
            strategy that learns has no limit.
        tokens: The most that one run may take, in place of `edges`.
        prices: The tokens of a decision, as in `{"decision": 60, "speaker": 9}`. By default,
            those of the kernel's data.
        most_speakers: The most that one agent hears. By default 8 or twice the mean, and no more
            than the kernel was fitted on.
        two_way: Every agent hears those who hear it. Such a link counts as two edges.
        measure: A kernel's utility: the first state's `"share"` at the end, by default, or the
            chance that it has a `"majority"`.
        strategy: `"slopes"` follows the mean field, and suits large networks. `"gptswarm"` and
            `"g-designer"` learn from trials, which a function, `aci` and `two_way` need. By
            default, the first of these that can do the job.
        steps, batch, starts: A search that learns makes so many starts (6), each of so many steps
            (60), in each of which it tries a batch of graphs (16).
        aci: A table of groups that `meanfield.aci` reads, or a function `predict(graphs, rounds)`.
        aci_weight: λ, the utility that one point of ACI is worth. By default 0.005.
        progress: Is told the steps done and their total.

    Returns:
        A `Topology` for a kernel, and a `MeasuredTopology` for a function.
    """
    is_real = objectives.is_function(kernel)
    effort = {"steps": steps, "batch": batch, "starts": starts}
    needs = {"a function": is_real or None, "aci": aci, "two_way": two_way or None, **effort}
    search = _search(strategy, [name for name, x in needs.items() if x is not None], effort)
    if aci is None and aci_weight is not None:
        raise InputError("aci_weight has nothing to weigh. Give aci, a table of groups, too.")
    wiring = agents_of(graph, options.pop("nodes", None))
    if search:
        check_agents(len(wiring.agents))

    def bonus_in(space: Space) -> Bonus | None:
        return None if aci is None else Bonus.of(aci, aci_weight, space, until)

    if search and is_real:
        unused = {"start": start, "tokens": tokens, "u": u, "prices": prices, "measure": measure}
        repeats, rng = trial_options(unused | options)
        space = space_of(wiring, edges, most_speakers, two_way, [])
        return _measured(kernel, space, search, bonus_in(space), repeats, rng, progress)

    check_measure(measure := measure or "share")
    problem = Problem.of(cast(Fittable, kernel), wiring, start, until, **options)
    given, rates = problem.steady(u), prices_of(problem, prices)
    if tokens is not None:
        if edges is not None:
            raise InputError("edges and tokens are two budgets. Give one of them.")
        edges = edges_for(problem, given, tokens, rates)
    if edges is None and not len(wiring.speakers) and not search:
        raise InputError("a budget is needed. Give edges or tokens.")
    space = space_of(wiring, edges, most_speakers, two_way, [problem])
    bonus, rng = bonus_in(space), np.random.default_rng(problem.seed)
    if search:
        objective = with_bonus(objectives.simulated(problem, given, space, measure), bonus)
        found = [*map(space.wiring, search(space, objective, rng, progress).graphs)]
        random = space.wiring(space.at_random(rng))
    else:
        surrogate = Surrogate(problem, given, space.room)
        found = promising(surrogate, wiring, space.edges, space.room, rng)[:_SHORTLIST]
        random = at_random(wiring, space.edges, space.room, rng)
    return _forecast(problem, given, space, found, random, measure, bonus, rates)


def trial_options(options: dict[str, Any]) -> tuple[int, np.random.Generator]:
    """The number of trials and the generator, from options that should hold nothing else."""
    given = {name: value for name, value in options.items() if value is not None}
    repeats = as_whole(given.pop("replicas", REPEATS), "replicas", 2)
    at_most(repeats, _MOST_REPEATS, "Trials of each graph (replicas)", "Give fewer.")
    seed = as_whole(given.pop("seed", 0), "seed", 0)
    if given:
        raise InputError(f"{listing(given)} cannot apply to a function's runs. Leave that out.")
    return repeats, np.random.default_rng(seed)


def _search(strategy: Any, needs: list[str], effort: dict[str, int | None]) -> Search | None:
    """The search that learns, or None for slopes. `needs` names what only the former can take."""
    known = [SLOPES, *POLICIES]
    strategy = known[bool(needs)] if strategy is None else strategy
    if strategy not in known:
        raise InputError(f'strategy "{strategy}" is unknown. {suggestion(strategy, known)}')
    if strategy == SLOPES and needs:
        raise InputError(
            f'the strategy "{SLOPES}" cannot take {needs[0]}. Choose one of {listing(POLICIES)}.'
        )
    return None if strategy == SLOPES else Search.of(strategy, **effort)


def _forecast(
    problem: Problem,
    given: Design,
    space: Space,
    found: list[Wiring],
    random: Wiring,
    measure: str,
    bonus: Bonus | None,
    rates: Prices | None,
) -> Topology:
    """The best of the graphs found and the simple rules, as the simulator forecasts it."""
    others = {RANDOM: replace(given, wiring=random)}
    if len(given.wiring.speakers):
        others[GIVEN] = given

    def value(design: Design, made: Forecast) -> float:
        extra = bonus(space.matrix(design.wiring)[None])[0] if bonus else 0
        return final(made, measure).mean() + extra

    simple = [design for design in others.values() if space.holds(design.wiring)]
    best = best_of(problem, [replace(given, wiring=wiring) for wiring in found], simple, value)
    report, arms = problem.forecaster(REPORT), {}
    for name, design in {PLAN: best, **others}.items():
        figures = _figures(design.wiring, space, bonus)
        if rates:
            figures["tokens"] = rates.of_run(problem, figures["edges"], design.u[0], problem.until)
        arms[name] = arm(problem, report, design, **figures)
    return Topology(arms, gain(arms[PLAN].forecast, arms[RANDOM].forecast, measure), measure)


def _measured(
    utility: Any,
    space: Space,
    search: Search,
    bonus: Bonus | None,
    repeats: int,
    rng: np.random.Generator,
    progress: Progress | None,
) -> MeasuredTopology:
    """The same, as a caller's function measures it."""
    plain = objectives.real(utility, space)
    objective = with_bonus(plain, bonus)
    # The trials that pick and measure the best graph count as further steps.
    steps, progress = -(-search.most_trials(repeats) // search.batch), progress or unwatched
    found = search(space, objective, rng, lambda done, _: progress(done, steps))
    others = {RANDOM: space.at_random(rng)}
    if space.given.any():
        others[GIVEN] = space.given
    simple = [edges for edges in others.values() if space.allows(edges)]
    designs = {PLAN: best_in_trials(objective, simple + found.graphs, repeats, rng), **others}
    utilities = repeated(plain, [*designs.values()], repeats, rng)
    progress(steps, steps)
    arms = {
        name: Tried(space.graph(edges), own, _figures(space.wiring(edges), space, bonus))
        for (name, edges), own in zip(designs.items(), utilities, strict=True)
    }
    return MeasuredTopology(arms, found.scores)


def _figures(wiring: Wiring, space: Space, bonus: Bonus | None) -> dict[str, float]:
    figures: dict[str, float] = {"edges": len(wiring.speakers)}
    if bonus:
        figures["predicted_aci"] = float(bonus.predicted(space.matrix(wiring)[None])[0])
    return figures
