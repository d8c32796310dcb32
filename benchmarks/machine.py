"""How much of the machine the inner loop uses."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import meanfield as mf
from benchmarks import workload
from benchmarks.measure import Row, warm
from meanfield.dynamics.batches import Batched
from meanfield.dynamics.closures.mean_field import MeanField, MeanFieldClosure
from meanfield.dynamics.scenario import Scenario
from meanfield.dynamics.setting import BatchMember, Setting

_EVALUATIONS = 2000


def inner_loop(agents: int) -> list[Row]:
    """Only the products of tables with weights count as work, though all of dρ/dt is timed."""
    with jax.enable_x64():
        square = jnp.ones((2048, 2048))
        peak = 2 * len(square) ** 3 / warm(lambda: (square @ square).block_until_ready())
    population = mf.Population.from_graph(workload.network(agents), ["context"])
    kernel = mf.Logit(workload.STATES, workload.jittered(32))
    scenario = Scenario.on_population(kernel, population, workload.START, u=workload.U)
    closure = MeanFieldClosure(Setting.of(kernel, scenario))
    members, _ = closure.setting.members()
    model = closure.equations(closure.choose_order(members, 1e-6, None)[0])
    tables = model.averager.tabulate(mf.Logit(workload.STATES, workload.COEFFICIENTS), 0.0, np)
    run = Batched(_euler_steps, model, size=model.averager.work, shard=True)
    operations = 2 * sum(table.size for table in tables) * _EVALUATIONS * len(members.u)
    rate = operations / warm(partial(run, members))
    detail = f"{rate / 1e9:.1f} of {peak / 1e9:.0f} GFLOP/s in float64"
    what = f"Inner loop's part of the matrix-product rate, {agents:,} agents"
    return [Row(what, f"{rate / peak:.0%}", detail=detail)]


def _euler_steps(model: MeanField, member: BatchMember) -> Any:
    tables = model.averager.tabulate(member.kernel, member.u)
    step = lambda _, rho: rho + 0.01 * model.drift(rho, tables)  # noqa: E731
    return jax.lax.fori_loop(0, _EVALUATIONS, step, member.start)
