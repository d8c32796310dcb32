"""A few runs of many graphs at once, under typical kernels: what a learning search feeds on."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Float

from meanfield.data.graphs.wiring import Wiring
from meanfield.dynamics.batches import Batched
from meanfield.forecasting import stages
from meanfield.forecasting.designs import Design
from meanfield.forecasting.state_runs import checked, run_size, stage_for, step_function
from meanfield.kernels.devices import on_cpu
from meanfield.planning.problem import Problem

_KERNELS, _RUNS, _ROWS = 8, 256, 2000


class GraphTrials:
    """The forecaster's own compiled process, over a batch of graphs.

    Args:
        given: The design of which only the graph changes.
        edges, room: The most that any graph has in all, and that one agent hears.
    """

    def __init__(self, problem: Problem, given: Design, edges: int, room: int) -> None:
        self._problem, self._edges, self._members = problem, edges, problem.typical(_KERNELS)
        self._shape = len(self._members.u), -(-_RUNS // len(self._members.u))
        degrees = stages.degrees_of(problem.clock)
        is_listed = (degrees <= room) & ((room + 1) ** (len(problem.kernel.states) - 1) <= _ROWS)
        most = np.full(problem.agents, min(room, degrees[-1]))
        about = problem.ensemble, problem.scenario, problem.roles
        self._stage = stage_for(*about, step_function(given.u, problem.until), is_listed, most)

    def __call__(self, wirings: Sequence[Wiring], seed: int) -> Float[np.ndarray, "graph run"]:
        """The first state's share at the end. All the graphs have the same random numbers."""
        problem, rng = self._problem, np.random.default_rng(seed)
        end = np.array([problem.until])
        links = [stages.links_of(wiring, problem.clock, end, self._edges) for wiring in wirings]
        graphs = self._stage, jax.tree.map(lambda *each: np.stack(each), *links)
        size = len(wirings) * self._shape[1] * run_size(problem.roles, self._edges)
        dealt = stages.deal(problem.roles, self._shape, rng)
        kinds = problem.roles.kind[0, dealt, np.arange(problem.agents)]
        seeds = rng.integers(2**32, size=(*self._shape, 2), dtype=np.uint32)
        with on_cpu(not problem.clock.at_once):
            batched = Batched(_perform_each, graphs, size=size, shard=True)
        counts = checked(*batched(stages.Runs(self._members, kinds, seeds)))
        return counts.swapaxes(0, 1).reshape(len(wirings), -1) / problem.agents


def _perform_each(
    graphs: tuple[stages.Stage, stages.Links], runs: stages.Runs
) -> tuple[Array, Array]:
    stage, links = graphs
    counts, sound = jax.lax.map(lambda own: stages.perform((stage, own), runs), links)
    return counts[..., 0], sound
