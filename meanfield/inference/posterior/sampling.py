"""Drawing kernels from their posterior."""

from collections.abc import Sequence
from itertools import islice
from numbers import Real

import jax
import numpy as np

from meanfield.data.errors import InputError, at_most, notice
from meanfield.data.logs import Log
from meanfield.data.progress import Progress
from meanfield.dynamics.arguments import as_whole
from meanfield.inference.design import design
from meanfield.inference.habits import with_habits
from meanfield.inference.options.fit import OptionFit
from meanfield.inference.posterior.chains import ACCEPTANCE, Statistics, stretches
from meanfield.inference.posterior.diagnostics import divergences, slow_mixing
from meanfield.inference.posterior.draws import Draws
from meanfield.inference.posterior.layout import Layout, as_pool
from meanfield.inference.posterior.mode import whitened
from meanfield.inference.posterior.result import Posterior
from meanfield.inference.posterior.whitening import Sites, Target
from meanfield.inference.selection import with_demanded
from meanfield.kernels.devices import on_cpu
from meanfield.kernels.tracing import float64

# Chains that mix too slowly run on, and every second or fourth step is kept.
_STRIDES = (1, 2, 4)
_FEWEST_PER_CHAIN = 8
_MOST_CHAINS, _MOST_STEPS = 256, 1_000_000
# Of the numbers that are kept, at the first stride.
_MOST_KEPT = 200_000_000
# In nats for each decision and term. Ten times a fit's, since a step costs the cube of the terms.
_LEAST_GAIN = 1e-3


def posterior(
    log: Log,
    terms: Sequence[str] | None = None,
    *,
    effects: str | None = "auto",
    pool: str | None = "auto",
    probabilities: bool = True,
    draws: int = 2000,
    chains: int = 4,
    warmup: int = 200,
    acceptance: float = ACCEPTANCE,
    seed: int = 0,
    progress: Progress | None = None,
) -> Posterior:
    """Draw the kernels that a log leaves plausible, by Hamiltonian Monte Carlo.

    Args:
        log: From `read_log`.
        terms: The terms of the utility, as in `fit`. By default its main terms, and the few
            further families that matter most, shrunk as it shrinks them.
        effects: Whether questions differ, as in `fit`.
        pool: A column, such as "model", whose values each get their own coefficients, drawn
            towards one another. "none" or None treats all alike. "auto" is "model" if the log
            has that column, unless you name terms that read it or the log has no neighbours.
        probabilities: Use the model's own probabilities where the log has them, as in `fit`.
        draws: How many kernels to draw in all, rounded up to a multiple of `chains`.
        chains: How many independent chains share that work.
        warmup: How many steps each chain spends on tuning first.
        acceptance: The acceptance rate to tune for. Nearer 1 is slower, and diverges less.
        seed: The same seed gives the same draws on the same machine.
        progress: Called now and then with the work done and the total.
    """
    chains, warmup = as_whole(chains, "chains", 1), as_whole(warmup, "warmup", 0)
    each = -(-as_whole(draws, "draws", _FEWEST_PER_CHAIN * chains) // chains)
    at_most(chains, _MOST_CHAINS, "Chains", "Ask for fewer, which are then longer.")
    total = chains * (warmup + each)
    at_most(total, _MOST_STEPS, "Draws, with each chain's warmup", "Ask for fewer.")
    seed = as_whole(seed, "seed", 0)
    if not isinstance(acceptance, Real) or not 0 < acceptance < 1:
        raise InputError(f"acceptance is {acceptance!r}. Give a number between 0 and 1.")
    is_default = terms is None and effects == "auto" and isinstance(log, Log)
    if options := OptionFit.of(log, seed) if is_default else None:
        log = log.holding(options.traits.stubborn.get("traits", {}))
    log = with_habits(log, terms, effects)
    plan = design(log, terms, effects=effects, probabilities=probabilities)
    # Choosing the terms can take long, and each question is a parameter whatever they are.
    _check_size(total, len(plan.questions))
    plan = with_demanded(plan, _LEAST_GAIN) if terms is None else plan
    layout = Layout.of(plan, as_pool(pool, terms, plan))
    with float64(), on_cpu():
        _check_size(total, Target.of_prior(layout.choices()).size)
        target, temper = whitened(layout)

    running = stretches(
        target,
        chains=chains,
        warmup=warmup,
        length=each,
        acceptance=float(acceptance),
        seed=seed,
        progress=progress or (lambda *_: None),
    )
    done: list[tuple[Sites, Statistics]] = []
    for stride in _STRIDES:
        done += islice(running, stride - len(done))
        sites, statistics = jax.tree.map(lambda *x: np.concatenate(x, axis=1), *done)
        diverging = statistics["diverging"]
        statistics = {name: x[:, stride - 1 :: stride] for name, x in statistics.items()}
        statistics["diverging"] = diverging.reshape(chains, each, stride).any(-1)
        kept = {name: np.concatenate(x[:, stride - 1 :: stride]) for name, x in sites.items()}
        if "question_effect" in kept:
            kept["question_effect"] = kept["question_effect"][:, : len(plan.questions)]
        found = Draws.of(kept, target.data, layout.basis)
        result = Posterior(layout, found, statistics, temper, options)
        if not (slow := slow_mixing(*result._quantities())):
            break
    for problem in (*divergences(diverging), *slow):
        notice(problem)
    return result


def _check_size(steps: int, parameters: int) -> None:
    at_most(steps * parameters, _MOST_KEPT, "Draws × parameters", "Ask for fewer draws.")
