"""Print the benchmark table: `python -m benchmarks [GROUP ...]`."""

import argparse
import sys
from collections.abc import Callable
from functools import partial

from benchmarks import (
    assessing,
    closures,
    collecting,
    flips,
    four_agents,
    functions,
    group_size,
    growth,
    hard_cases,
    kills,
    machine,
    mean_field,
    plans,
    posterior,
    probing,
    proposers,
    reading,
    real_plans,
    real_runs,
    runner,
    searching,
    simulator,
    strong_logs,
)
from benchmarks.isolation import alone, describe_machine
from benchmarks.measure import Row
from meanfield.data.clocks import CLOCKS

_SIZES = (100, 10_000, 100_000)
_MEMORY = 2e9

GROUPS: dict[str, list[Callable[[], list[Row]]]] = {
    "sweep": [partial(mean_field.sweep, agents) for agents in _SIZES],
    "trajectories": [partial(mean_field.trajectories, agents) for agents in _SIZES],
    "scaling": [partial(mean_field.scaling, 10_000)],
    "simulator": [
        *(partial(simulator.against_graph_tool, n) for n in simulator.RUNS),
        simulator.all_hear_all,
    ],
    "closures": [
        *(partial(closures.against_the_process, name) for name in closures.GRAPHS),
        closures.on_real_graphs,
    ],
    "check": [partial(closures.cost_of_the_check, n, c) for n in (1000, 10_000) for c in CLOCKS],
    "real-network": [closures.real_network],
    "shell": [partial(machine.cold_shell, agents) for agents in _SIZES[:2]],
    "inner-loop": [partial(machine.inner_loop, agents) for agents in _SIZES],
    "hard": [partial(hard_cases.hard_case, name) for name in hard_cases.CASES],
    "flips": [partial(flips.against_fresh_runs, clock) for clock in CLOCKS],
    "minority": [partial(flips.tipping_minority, agents) for agents in flips.TIPPED],
    "fitting": [
        *(partial(reading.against_xlogit, dtype) for dtype in ("str", "object", "category")),
        reading.from_parquet,
    ],
    "posterior": [posterior.speed, posterior.calibration],
    "real-runs": [real_runs.backtest],
    "strong-logs": [strong_logs.strong_logs],
    "assess": [assessing.simulated_saboteurs, assessing.public_saboteurs, assessing.votes],
    "group-size": [group_size.simulated_debates, group_size.calibration],
    "conformity": [group_size.false_conformity],
    "placements": [
        partial(plans.placements, "rounds", 10, 3.0),
        partial(plans.placements, "rounds", 10, 5.0),
        partial(plans.placements, "node", 5, 3.0),
    ],
    "plans": [
        *(partial(plans.large_placement, clock) for clock in CLOCKS),
        *(partial(plans.schedules, clock) for clock in ("rounds", "node")),
    ],
    "proposers": [partial(proposers.rankings, clock) for clock in ("rounds", "node")],
    "real-plans": [real_plans.placement, *(partial(real_plans.control, x) for x in (0.2, 0.4))],
    "optimisers": [
        partial(four_agents.optimiser, strategy, simulated)
        for simulated in (False, True)
        for strategy in ("gptswarm", "g-designer")
    ],
    "searching": [
        partial(searching.searches, replies, agents)
        for agents in (8, 16)
        for replies in ("sampled", "scored")
    ],
    "runner": [partial(runner.throughput, clock) for clock in CLOCKS],
    "collecting": [
        *(partial(collecting.against_generate, form) for form in ("shuffled", "sorted")),
        collecting.calls_saved,
    ],
    "probing": [probing.probes],
    "functions": [partial(functions.forecasts, options) for options in (2, 4)],
    "kills": [kills.real_model],
    "growth": [partial(growth.tenfold, name) for name in growth.JOBS],
}
# These hold a language model, whose memory is not ours to limit.
_WITH_A_MODEL = ("collecting", "kills", "probing", "real-network", "real-plans", "searching")

METHOD = """
Method. docs/benchmarks.md has that of collecting, fitting, forecasts, plans and growth.
For the rest:
the network is a Barabási-Albert tree with three kinds of context, and the kernel has seven
terms (`benchmarks/workload.py`), on the node clock at default settings. Times are medians of warm
calls and include the conversion to a table. The baseline takes turns with them in the same process,
on a sample of the work spread over the grid or batch, and is scaled to the whole. It is
`benchmarks/brute_force.py`: a root warm-started from the previous point to 1e-10, or RK45 with rtol
1e-6. A sweep's error is its largest over all 10,000 points, and a batch's is that of its steepest
kernels. The simulator's baseline is graph-tool's `PottsGlauberState`, and its times are in CPU
seconds. Each benchmark has its own process, whose peak memory includes the baseline's and must be
under 2 GB.
"""


def main() -> None:
    """Run the groups asked for, or all. The exit status is 1 if a target was missed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or list(GROUPS)
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()}. Choose from {', '.join(GROUPS)}.")
    if "real-runs" in groups:
        alone(real_runs.fill_cache)
    print(alone(describe_machine)[0], end="\n\n")
    print("| Benchmark | Result | Target | Met | Detail | Peak memory |\n|---|---|---|---|---|---|")
    missed = False
    for group, benchmark in ((name, one) for name in groups for one in GROUPS[name]):
        rows, peak = alone(benchmark)
        too_large = peak > _MEMORY and group not in _WITH_A_MODEL
        for what, result, target, met, detail in rows:
            verdict = "no" if too_large or (met is not None and not met) else "yes" * bool(met)
            missed |= verdict == "no"
            cells = (what, result, target, verdict, detail, f"{peak / 1e9:.1f} GB")
            print(f"| {' | '.join(cells)} |", flush=True)
    print(METHOD)
    sys.exit(missed)


if __name__ == "__main__":
    main()
