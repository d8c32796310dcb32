"""A model tried on its own log: the same questions, networks and stubborn agents, run anew."""

from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from meanfield.data.logs.panel import MISSING, AnswerPanel
from meanfield.data.measures import measured
from meanfield.dynamics.process.options import RunAgents, rounds
from meanfield.inference.options.traits import LoggedTraits
from meanfield.kernels.options import DRAWS, OptionLogit

# Whole runs are sampled, up to so many turns.
_MOST_TURNS, _MOST_ROUNDS, _MOST_CONDITIONS = 60_000, 50, 40
_OUTCOMES = ("share", "majority", "consensus")


def self_check(
    kernel: OptionLogit,
    panel: AnswerPanel,
    traits: LoggedTraits,
    factors: Mapping[str, np.ndarray],
    question: Int[np.ndarray, " agent"],
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, dict[str, float]]:
    """`OptionLogit.check` and `.excess`, for the free agents who answered."""
    run, is_held = panel.agents["run"].to_numpy(), traits.is_held
    said = panel.said[:_MOST_ROUNDS]
    runs = rng.permutation(np.unique(run[question >= 0]))
    turns = np.bincount(run)[runs].cumsum() * len(said)
    who = np.flatnonzero(np.isin(run, runs[: max((turns <= _MOST_TURNS).sum(), 1)]))
    said, is_held, run = said[:, who], is_held[who], pd.factorize(run[who])[0]
    u = np.zeros(said.shape) if panel.u is None else panel.u[: len(said), who]

    own = {name: values[who] for name, values in factors.items()}
    held = np.where(
        is_held, np.where(np.array(panel.options)[said] == MISSING, -1, said).max(0), -1
    )
    networks = panel.networks.among(who)
    stages = networks.stages(panel.clock)
    simulated = RunAgents(networks, stages, question[who], own, held, is_absent=said < 0)
    again = [
        [*islice(rounds(kernel, [d], simulated, u.__getitem__, rng), len(said))]
        for d in range(DRAWS)
    ]

    about = panel.agents.iloc[who][traits.of_runs].assign(
        agents=1, stubborn=is_held, u=u[-1].round(6)
    )
    about = about.groupby(run).agg(
        dict.fromkeys(traits.of_runs, "first") | {"agents": "sum", "stubborn": "sum", "u": "max"}
    )
    keys = [name for name in about if name == "agents" or 1 < about[name].nunique() <= 12]
    while len(about[keys].drop_duplicates()) > _MOST_CONDITIONS and len(keys) > 1:
        keys.pop(0)
    conditions = about.groupby(keys, dropna=False)
    is_counted, condition = (said >= 0) & ~is_held, conditions.ngroup().to_numpy()
    runs = np.where(is_counted, np.array([said, *again]), -1)
    found = np.array([_outcomes(one, panel.options, run, condition) for one in runs])
    is_seen = np.isfinite(found[:, 0]).all(0)
    observed, predicted = found[0][:, is_seen], found[1:][..., is_seen]
    mean, noise = predicted.mean(0), predicted.var(0, ddof=1) * (1 + 1 / DRAWS)

    time, place = np.nonzero(is_seen)
    table = conditions.size().rename("runs").reset_index().iloc[place].assign(round=time)
    table = table.assign(observed=observed[0], predicted=mean[0], std_error=np.sqrt(noise[0]))
    weights = table["runs"].to_numpy()
    beyond = (((observed - mean) ** 2 - noise) @ weights).clip(0)
    excess = np.sqrt(beyond / np.maximum((mean * (1 - mean)) @ weights, 1e-9)).round(4)
    table = table.sort_values([*keys, "round"]).round(4).reset_index(drop=True)
    return table, dict(zip(_OUTCOMES, excess.tolist(), strict=True))


def _outcomes(
    said: Int[np.ndarray, "round agent"],
    options: tuple[str, ...],
    run: np.ndarray,
    condition: np.ndarray,
) -> Float[np.ndarray, "outcome round condition"]:
    """The first state's share, and how often it has a majority and all agree on any state."""
    names = np.array([*options, MISSING])
    states = [name for name in dict.fromkeys(options) if name != MISSING]
    counts = np.array([[np.bincount(run, (names == s)[own]) for own in said] for s in states])
    answered = counts.sum(0)
    majority = measured(counts[0] / np.maximum(answered, 1), "majority")
    tops = counts[0], majority, (counts.max(0) == answered) & (answered > 0)
    members = np.eye(condition.max() + 1)[condition]
    with np.errstate(invalid="ignore"):
        return (np.array(tops) @ members) / (np.array([answered, *[answered > 0] * 2]) @ members)
