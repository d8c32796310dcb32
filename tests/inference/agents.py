"""Simulated logs with a known law, written without the package's own kernels."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

STATES = np.array(["T", "H", "D"])
LAW = {"to=T": -0.5, "to=H": 0.3, "stay": 1.0, "share": 2.0, "to=T*u": 0.8}


def transitions(rows=3000, seed=0, law=LAW):
    """Independent three-state decisions, with the true probabilities in `p_<state>`."""
    rng = np.random.default_rng(seed)
    counts, before = rng.integers(0, 3, (rows, 3)), rng.integers(0, 3, rows)
    u = rng.choice([0.0, 1.0, 2.0], rows)
    utility = law["stay"] * np.eye(3)[before]
    utility += law["share"] * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    utility[:, 0] += law["to=T"] + law["to=T*u"] * u
    utility[:, 1] += law["to=H"]
    after = (utility + rng.gumbel(size=utility.shape)).argmax(1)
    frame = pd.DataFrame({"from": STATES[before], "to": STATES[after], "u": u})
    frame[["n_T", "n_H", "n_D"]] = counts
    frame[["p_T", "p_H", "p_D"]] = softmax(utility, axis=1)
    return frame


def debates(questions, *, share, repeats=1, agents=5, seed=0):
    """An answers table in which each question's ease adds 1.5 z first, and then 1.2 z."""
    rng = np.random.default_rng(seed)
    ease = np.repeat(rng.normal(size=questions), repeats)[:, None]
    right = [rng.random((len(ease), agents)) < expit(0.3 + 1.5 * ease)]
    for _ in range(3):
        lead = 2 * (right[-1].sum(1, keepdims=True) - right[-1]) / (agents - 1) - 1
        odds = 0.2 + 1.2 * ease + 0.7 * (2 * right[-1] - 1) + share * lead
        right.append(rng.random(odds.shape) < expit(odds))
    turn, run, agent = np.indices(np.shape(right)).reshape(3, -1)
    return pd.DataFrame(
        {
            "run": run,
            "question": run // repeats,
            "round": turn,
            "agent": agent,
            "answer": np.where(np.ravel(right), "T", "H"),
        }
    )
