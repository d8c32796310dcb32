"""Fits and forecasts from the default probe of a function whose kernel is known."""

import random
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

import meanfield as mf
from benchmarks.measure import Row
from collect import probe
from meanfield.data.notices import ignoring

_STAY, _SHARE = 1.0, 3.0
_QUESTIONS, _AGENTS, _ROUNDS, _RUNS = 30, 5, 3, 500


def forecasts(options: int, probes: int = 20) -> list[Row]:
    """Each probe has new questions, on which the truth's utility is normal: 0.5 ± 1.5."""
    rng, found = np.random.default_rng(0), []
    for seed in range(probes):
        leads = {f"q{i}": lead for i, lead in enumerate(rng.normal(0.5, 1.5, _QUESTIONS))}
        questions = [{"question": text, "options": [*range(options)], "truth": 0} for text in leads]
        with ignoring():
            log = probe(partial(_agent, leads), questions, seed=seed)
            share = mf.fit(log).summary().loc["share"]
            made = mf.forecast(log, _AGENTS, [_ROUNDS])
        truth = _share_right(np.array([*leads.values()]), options, rng)
        low, high = made.interval("shares")[:, 0, 0]
        holds = share["low"] < _SHARE < share["high"], low < truth < high
        found.append([share["estimate"], abs(made.shares[0, 0] - truth), *holds])
    estimates, errors, *held = np.transpose(found)
    spread = f"{estimates.mean():.2f} ± {estimates.std(ddof=1):.2f}"
    within = [f"the interval held it {own.sum():.0f} times in {probes}" for own in held]
    return [
        Row(f"{options} options: share, for a true {_SHARE:g}", spread, detail=within[0]),
        Row(f"{options} options: forecast's mean error", f"{errors.mean():.3f}", detail=within[1]),
    ]


def _agent(leads: Mapping[str, float], question: Any, own: int | None, heard: list[int]) -> int:
    options = np.array(question.options)
    shares = np.equal.outer(options, heard).sum(1) / max(len(heard), 1)
    utility = leads[question] * (options == 0) + _STAY * (options == own) + _SHARE * shares
    return random.Random(question.seed).choices(question.options, np.exp(utility).tolist())[0]


def _share_right(leads: np.ndarray, options: int, rng: np.random.Generator) -> float:
    """After the last round, where all hear each other. It uses none of the library."""
    held = np.zeros((len(leads), _RUNS, _AGENTS, options))
    lead = leads[:, None, None, None] * (np.arange(options) == 0)
    for _ in range(_ROUNDS + 1):
        shares = (held.sum(2, keepdims=True) - held) / (_AGENTS - 1)
        utility = lead + _STAY * held + _SHARE * shares + rng.gumbel(size=held.shape)
        held = np.eye(options)[utility.argmax(-1)]
    return float(held[..., 0].mean())
