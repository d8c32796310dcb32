"""Print the benchmark table: `python -m benchmarks [GROUP ...]`. By default, peers and waits."""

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
    peers,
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
    waits,
)
from benchmarks.isolation import alone, describe_machine
from benchmarks.measure import Row

CLOCKS = ("node", "edge", "rounds")
_SIZES = (100, 10_000, 100_000)
_MEMORY = 2e9

GROUPS: dict[str, list[Callable[[], list[Row]]]] = {
    "peers": [
        *(partial(peers.mean_field_trajectories, agents) for agents in _SIZES[:2]),
        partial(peers.pair_trajectories, 100),
        partial(peers.pair_sweep, 100),
        partial(mean_field.sweep, 100),
        peers.new_coefficients,
    ],
    "waits": [partial(waits.wait, name) for name in waits.QUICK],
    "large-peers": [
        partial(peers.pair_trajectories, 10_000),
        partial(peers.pair_sweep, 10_000),
        *(partial(mean_field.sweep, agents) for agents in _SIZES[1:]),
    ],
    "long-waits": [partial(waits.wait, name) for name in waits.LONG],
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
_DEFAULT = ["peers", "waits"]
# These hold a language model, whose memory is not ours to limit.
_WITH_A_MODEL = ("collecting", "kills", "probing", "real-network", "real-plans", "searching")


def main() -> None:
    """Run the groups asked for. The exit status is 1 if a target was missed."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(["all", *GROUPS]))
    groups = parser.parse_args().groups or _DEFAULT
    groups = list(GROUPS) if "all" in groups else groups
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
    print("\nEach ran in a process of its own. docs/benchmarks.md has the methods.")
    sys.exit(missed)


if __name__ == "__main__":
    main()
