"""The terms of the default model, and the scale of each one's prior, in units of utility.

Every term stays in, whether or not the log bears on it. The priors have heavy tails, so a detail
is shrunk unless the data demand it, and one that the log cannot show widens the forecasts that
depend on it.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from meanfield.data.logs.panel import MISSING, AnswerPanel
from meanfield.inference.columns import is_amount
from meanfield.inference.options.traits import LoggedTraits, levels
from meanfield.kernels.option_terms import (
    AFTER_MISSING,
    BEYOND,
    FEW,
    FIRST,
    LATER,
    SATURATION,
    STRANGER,
    OptionTerms,
)

_MAIN, _LARGE, _MODEST, _DETAIL, _SLIGHT = 3.0, 1.5, 0.75, 0.4, 0.1
_MOST_STEPS, _MOST_SPEAKERS = 8, 6
_INERTIA, _STUBBORN = ("stay", "first_answer"), "share[stubborn]"
# Where the log has no speaker of some kind: the spread of the logarithm of its weight. A speaker
# with a new role, such as an attacker, is there to persuade, and in public logs the first one who
# is heard also adds a pull of its own, with about this mean and spread.
_WEIGHT_SPREAD, _PERSUASION = 0.3, (0.75, 1.0)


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
    if traits.is_held.any():
        add(_MAIN, [_STUBBORN])
        add(_DETAIL, ["any[stubborn]"])
    # The prior's median, c = 1, is an agent who counts itself among those whom it hears.
    add(_LARGE, [SATURATION])
    add(_DETAIL, ["share_bend", "share_s_bend"])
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
    amounts = [name for name in traits.of_agents if is_amount(free[name])]
    units |= {name: _units(free[name].to_numpy(float)) for name in amounts}
    own = [f for name in traits.of_agents if name not in amounts for f in levels(free[name])]
    kinds = [*amounts, *own, *(f for name in traits.of_runs for f in levels(free[name]))]
    add(_MODEST, [f"share[{kind}]" for kind in own[:_MOST_SPEAKERS]])
    add(_LARGE, [*main, *(f"{one}*{FIRST}" for one in main)], kinds)
    add(_MODEST, pulls, kinds)

    if panel.u is not None and len(values := np.unique(panel.u[~np.isnan(panel.u)])) > 1:
        units["u"] = _units(values)
        knots = values[np.linspace(0, len(values) - 1, _MOST_STEPS + 1).round().astype(int)]
        steps = [f"u>={a!r}:{b!r}" for a, b in pairwise(np.unique(knots).tolist())]
        add(_LARGE, [*to, *opening], ["u"])
        add(_DETAIL, [*to, *opening], steps * (len(steps) > 1))
        add(_DETAIL, ["stay", "share"], ["u"])
        add(_DETAIL, [to[0], opening[0]], [f"{kind}*u" for kind in kinds])
    return OptionTerms(list(priors), panel.options, units), np.array([*priors.values()])


def expected_ties(terms: OptionTerms) -> Float[np.ndarray, "term parameter"]:
    """The coefficients, from the independent parameters that have those priors.

    Until an agent has changed, nothing tells its last answer from its first. So the priors are of
    their sum and of half their difference. And an agent may count its own answer as one more voice,
    which would add `share` / (1 + degree) to `stay`. Half of that is expected.
    """
    ties, place = np.eye(len(terms.names)), terms.names.index
    inertia = [place(name) for name in _INERTIA]
    ties[np.ix_(inertia, inertia)] = [[0.5, -1], [0.5, 1]]
    ties[place(f"stay*{FEW}"), place("share")] = 0.5
    return ties


def with_open_terms(
    terms: OptionTerms, draws: Float[np.ndarray, "draw term"], rounds: int, rng: np.random.Generator
) -> tuple[OptionTerms, Float[np.ndarray, "draw term"]]:
    """With the terms on which no log of so many rounds bears, at even quantiles of their priors."""

    def normal() -> np.ndarray:
        return ndtri((rng.permutation(len(draws)) + 0.5) / len(draws))

    share = draws[:, terms.names.index("share")]
    extra = {f"{name}*{BEYOND}": _DETAIL * normal() for name in (f"to={terms.options[0]}", "stay")}
    extra[f"any[{STRANGER}]"] = _PERSUASION[0] + _PERSUASION[1] * normal()
    if _STUBBORN not in terms.names:
        extra[_STUBBORN] = np.expm1(_WEIGHT_SPREAD * normal()) * share
    units = {**terms.units, BEYOND: [float(np.log(rounds)), 1.0]}
    terms = replace(terms, names=[*terms.names, *extra], units=units)
    return terms, np.column_stack([draws, *extra.values()])


def _units(values: np.ndarray) -> list[float]:
    """With these, most values are within 1 of 0."""
    return [float(values.mean()), float(2 * values.std())]
