"""The process over real options, on the median question, as `simulate` and `solve` run it."""

import jax
import numpy as np
from jaxtyping import Float, Int, PyTree

from meanfield.dynamics.process.option_agents import RunCopies, ScenarioAgents
from meanfield.dynamics.process.options import answers_at, rounds, u_of_rounds
from meanfield.dynamics.process.tallies import Tally
from meanfield.dynamics.scenario import Scenario
from meanfield.kernels.options import DRAWS, OptionLogit

SLOWER = 60
"""About how many times as long as an update over states one over options takes."""

# The quantiles of the questions that stand for the median one, and the agents run side by side.
_MIDDLE, _AT_ONCE = (0.4, 0.6), 2**14
_FEWEST = 6


def option_tallies(
    kernel: OptionLogit,
    states: tuple[str, ...],
    scenario: Scenario,
    u: Float[np.ndarray, " member"],
    seeds: Int[np.ndarray, "member replica 2"],
    weights: Int[np.ndarray, " agent"] | None = None,
    by_class: bool = False,
) -> Tally:
    """A `Tally` [member, replica] of the agents who answer, on questions of middling difficulty."""
    (wiring, classes, *_), times = scenario.graph, scenario.rising[0]
    known = ScenarioAgents(kernel, states, [scenario])
    is_of = np.equal.outer(kernel.options, states).astype(np.int32)
    members = np.arange(len(scenario.population))[:, None] == classes if by_class else None
    low, high = _MIDDLE if kernel.question is None else (0.0, 1.0)

    def runs(u: float, draw: int, seeds: np.ndarray) -> Tally:
        rng, size = np.random.default_rng(seeds[0]), len(seeds)
        asked = known.questions(draw, np.ones(len(kernel.questions)), rng.uniform(low, high, size))
        agents = known.in_runs(RunCopies.of([wiring], size, scenario.clock), asked, rng)[0]
        control = u_of_rounds(scenario.u if callable(scenario.u) else lambda _: u)
        steps = answers_at(rounds(kernel, [draw], agents, control, rng, scenario.elapsed), times)
        found = [counted(is_of[said.reshape(size, -1)]) for said in steps]
        tallies = jax.tree.map(lambda *x: np.stack(x, 1), *found)
        return tallies._replace(sound=np.ones(size, bool))

    def counted(holds: Int[np.ndarray, "run agent state"]) -> PyTree:
        weighted, each = (None if x is None else x @ holds for x in (weights, members))
        return Tally(holds.sum(1), weighted, each, None)  # type: ignore[arg-type]

    # Each of the kernel's draws makes as many runs, unless those would be very few.
    replicas = seeds.shape[1]
    parts = min(
        max(replicas * len(classes) // _AT_ONCE, min(replicas // _FEWEST, DRAWS), 1), replicas
    )
    each = zip(u, seeds, strict=True)
    made = [
        runs(one, (int(own[0, 1]) + i) % DRAWS, some)
        for one, own in each
        for i, some in enumerate(np.array_split(own, parts))
    ]
    shape = seeds.shape[:2]
    return jax.tree.map(lambda *x: np.concatenate(x).reshape(*shape, *x[0].shape[1:]), *made)
