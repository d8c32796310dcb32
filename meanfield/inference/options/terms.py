"""The terms of the default model, and the scale of each one's prior, in units of utility.

Every term stays in, whether or not the log bears on it. The priors have heavy tails, so a detail
is shrunk unless the data demand it, and one that the log cannot show widens the forecasts that
depend on it.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import ndtri

from meanfield.data.logs.panel import MISSING, AnswerPanel
from meanfield.inference.columns import is_amount
from meanfield.inference.options.traits import LoggedTraits, levels
from meanfield.kernels.option_terms import (
    AFTER_MISSING,
    FEW,
    FIRST,
    HABIT,
    LATER,
    PERSUASION,
    SATURATION,
    OptionTerms,
)

_MAIN, _LARGE, _MODEST, _DETAIL, _SLIGHT = 3.0, 1.5, 0.75, 0.4, 0.1
_MOST_STEPS, _MOST_SPEAKERS = 8, 6
_INERTIA, _STUBBORN = ("stay", "first_answer"), "share[stubborn]"
# Where the log has no speaker of some kind. The first is the spread of the logarithm of a stubborn
# one's weight. One with a new role, such as an attacker, is there to persuade: their `PERSUASION`
# is exponential, with the second as its mean. That suits the public logs of four attacked models.
_WEIGHT_SPREAD, _MEAN_PERSUASION = 0.3, 0.06


def default_terms(panel: AnswerPanel, traits: LoggedTraits) -> tuple[OptionTerms, np.ndarray]:
    states = [*dict.fromkeys(panel.options)]
    lost = [f"to={MISSING}"] * (MISSING in states)
    to = [f"to={state}" for state in states[: len(states) - len(lost) - 1]] + lost
    # The first state is the right answer, and may be held and heard unlike the others.
    main, pulls = [to[0], *lost], [*_INERTIA, "share"]
    priors: dict[str, float] = {}

    def add(scale: float, firsts: list[str], seconds: list[str] | None = None) -> None:
        for name in firsts if seconds is None else (f"{a}*{b}" for a in firsts for b in seconds):
            priors.setdefault(name, scale)

    opening = [f"{one}*{FIRST}" for one in to]
    add(_MAIN, [*opening, *to, "stay", "share"])
    add(_MODEST, ["first_answer"])
    # An agent's lasting preferences show in all that it has said. Until its fourth answer, the
    # first and the last are all of that.
    add(_MODEST, [HABIT] * (len(panel.said) > 3))
    # In some chats even first answers follow earlier speakers. Only runs that share their question
    # can tell that from the question's own effect.
    are_repeated = panel.agents["run"].nunique() >= 2 * len(panel.questions)
    add(_LARGE, ["share"], [FIRST] * (panel.clock.in_order and are_repeated))
    if traits.is_held.any():
        add(_MAIN, [_STUBBORN])
        add(_DETAIL, ["any[stubborn]", "log_count[stubborn]"])
    # The prior's median, c = 1, is an agent who counts itself among those whom it hears.
    add(_LARGE, [SATURATION])
    add(_MODEST, ["log_count"])
    add(_DETAIL, ["share_bend", "share_s_bend", "any"])
    add(_DETAIL, [to[0]], pulls)
    add(_MODEST, lost, pulls)
    add(_MODEST, [*main, "share"], [AFTER_MISSING] * len(lost))
    add(_DETAIL, ["stay", "share"], [LATER])
    add(_MODEST, main, [FEW])
    add(_LARGE, ["stay"], [FEW])
    add(_SLIGHT, main, [LATER])

    free = panel.agents[~traits.is_held]
    degree = panel.networks.heard(np.ones((1, len(panel.agents)), bool))[0, ~traits.is_held]
    units = {SATURATION: [float(np.maximum(degree, 1).mean()), 1.0]}
    units[FEW] = [float((1 / (1 + degree)).mean()), 1.0]
    amounts = [name for name in (*traits.of_agents, *traits.of_runs) if is_amount(free[name])]
    units |= {name: _units(free[name].to_numpy(float)) for name in amounts}
    own = [f for name in traits.of_agents if name not in amounts for f in levels(free[name])]
    kinds = [f for name in (*traits.of_agents, *traits.of_runs) for f in levels(free[name])]
    add(_MODEST, [f"share[{kind}]" for kind in own[:_MOST_SPEAKERS]])
    add(_LARGE, [*main, *(f"{one}*{FIRST}" for one in main)], kinds)
    add(_MODEST, pulls, kinds)

    if panel.u is not None and len(values := np.unique(panel.u[~np.isnan(panel.u)])) > 1:
        units["u"] = _units(values)
        knots = values[np.linspace(0, len(values) - 1, _MOST_STEPS + 1).round().astype(int)]
        steps = [f"u>={a!r}:{b!r}" for a, b in pairwise(np.unique(knots).tolist())]
        moved = [*to, *opening * (pd.Series(panel.u[0]).nunique() > 1)]
        add(_MAIN, moved, ["u"])
        add(_DETAIL, moved, steps * (len(steps) > 1))
        add(_DETAIL, ["stay", "share"], ["u"])
        add(_DETAIL, moved[:: len(to)], [f"{kind}*u" for kind in kinds])
    return OptionTerms(list(priors), panel.options, units), np.array([*priors.values()])


def expected_ties(terms: OptionTerms, rounds: int) -> Float[np.ndarray, "term parameter"]:
    """The coefficients, from the independent parameters that have those priors."""
    ties, place = np.eye(len(terms.names)), terms.names.index
    # An agent may count its own answer as one more voice. Half of that is expected.
    ties[place(f"stay*{FEW}"), place("share")] = 0.5
    if rounds < 2:
        # Nothing then tells the last answer from the first, so they share what both hold.
        inertia = [place(name) for name in _INERTIA]
        ties[np.ix_(inertia, inertia)] = [[0.5, -1], [0.5, 1]]
    return ties


def with_open_terms(
    terms: OptionTerms, draws: Float[np.ndarray, "draw term"], rng: np.random.Generator
) -> tuple[OptionTerms, Float[np.ndarray, "draw term"]]:
    """With the weights of speakers whom the log lacks, at even quantiles of their priors."""

    def ranks() -> np.ndarray:
        return (rng.permutation(len(draws)) + 0.5) / len(draws)

    share = draws[:, terms.names.index("share")]
    extra = {PERSUASION: -_MEAN_PERSUASION * np.log(ranks())}
    if _STUBBORN not in terms.names:
        extra[_STUBBORN] = np.expm1(_WEIGHT_SPREAD * ndtri(ranks())) * share
    terms = replace(terms, names=[*terms.names, *extra])
    return terms, np.column_stack([draws, *extra.values()])


def _units(values: np.ndarray) -> list[float]:
    """With these, most values are within 1 of 0."""
    return [float(values.mean()), float(2 * values.std())]
