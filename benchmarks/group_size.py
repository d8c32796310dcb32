"""Small groups: forecasting larger ones from them, and telling conformity from ease."""

import numpy as np
import pandas as pd
from scipy.special import expit

import meanfield as mf
from benchmarks.measure import Row
from meanfield.data.notices import ignoring

_ROUNDS = 2


def simulated_debates() -> list[Row]:
    """Fit on 3 and 5 agents and forecast 25, for five logs from each of two laws."""
    rows = []
    for by_count in (False, True):
        truth = (debate(100_000, 25, by_count, seed=0)[-1].mean(1) > 0.5).mean()
        errors, naive = [], []
        for seed in range(1, 6):
            answers = small_debates(500, by_count, seed)
            with ignoring("This is extrapolation"):
                made = mf.forecast(mf.read_log(answers, edges="complete"), 25, [_ROUNDS])
            errors.append(abs(made.majority[0] - truth))
            naive.append(abs(_right_majority(answers[answers["agents"] == 5]) - truth))
        law = "count" if by_count else "share"
        detail = f'mean {np.mean(errors):.3f}; "the same as with 5" is off by {np.mean(naive):.3f}'
        what = f"Simulated debates, by {law}: right majority of 25, from 3 and 5"
        rows.append(
            Row(what, f"off by {max(errors):.3f} at worst", "≤ 0.05", max(errors) <= 0.05, detail)
        )
    return rows


def calibration(logs: int = 30) -> list[Row]:
    """Do the intervals of `plan size` hold the truth, for logs of 300 debates of 3 and 5?"""
    sizes, held, errors = [3, 5, 9], [], []
    truths = [(debate(200_000, n, False, seed=0).mean(-1) > 0.5).mean(1) for n in sizes]
    for seed in range(1, logs + 1):
        with ignoring("This is extrapolation"):
            kernel = mf.fit(mf.read_log(small_debates(150, False, seed), edges="complete")).kernel
            found = mf.planning.size(kernel, sizes, until=_ROUNDS).options
        truth = np.array(truths)[found["network"] - 1, found["rounds"]]
        held.append(found["majority_low"].le(truth) & found["majority_high"].ge(truth))
        errors.append((found["majority"] - truth).abs())
    what, share = f"`plan size` on {logs} simulated logs: 90% intervals", np.mean(held)
    detail = f"mean error {np.mean(errors):.3f}"
    return [Row(what, f"hold {share:.0%}", "85 to 97%", 0.85 <= share <= 0.97, detail)]


def false_conformity(logs: int = 100) -> list[Row]:
    """Agents who ignore each other, on questions of varied ease: is `share` fitted as 0?"""
    distances, pooled = [], []
    for seed in range(logs):
        rng = np.random.default_rng(seed)
        right = rng.random((3, 300, 5)) < expit(0.3 + 1.5 * rng.normal(size=(300, 1)))
        log = mf.read_log(_answers(right), edges="complete")
        pooled.append(mf.fit(log, effects=None).kernel.coefficients["share"])
        share = mf.fit(log).summary().loc["share"]
        distances.append(share["estimate"] / share["std_error"])
    within = (np.abs(distances) < 2).mean()
    detail = (
        f"mean {np.mean(distances):+.2f} errors from 0, in logs of 300 questions; a pooled fit "
        f"gives {np.mean(pooled):.2f}"
    )
    # An honest error misses one time in 22, so in 100 logs seldom more than 9 times.
    what, result = "Agents who ignore each other: `share`", f"within in {within:.0%} of {logs} logs"
    return [Row(what, result, "two standard errors of 0", within > 0.9, detail)]


def debate(questions: int, agents: int, by_count: bool, seed: int) -> np.ndarray:
    """Who is right [round, question, agent], under a law written without the library."""
    rng = np.random.default_rng([seed, agents])
    ease = rng.normal(size=(questions, 1))
    right = [rng.random((questions, agents)) < expit(0.4 + 0.5 * ease)]
    for _ in range(_ROUNDS):
        lead = 2 * (right[-1].sum(1, keepdims=True) - right[-1]) - (agents - 1)
        pull = 0.5 * lead if by_count else 2.0 * lead / (agents - 1)
        odds = 0.1 + 0.3 * ease + 0.7 * (2 * right[-1] - 1) + pull
        right.append(rng.random(odds.shape) < expit(odds))
    return np.array(right)


def small_debates(questions: int, by_count: bool, seed: int) -> pd.DataFrame:
    """An answers table with so many debates of 3 agents, and of 5."""
    tables = [_answers(debate(questions, agents, by_count, seed)) for agents in (3, 5)]
    return pd.concat(tables, ignore_index=True)


def _answers(right: np.ndarray) -> pd.DataFrame:
    _, questions, agents = right.shape
    turn, run, agent = np.indices(right.shape).reshape(3, -1)
    columns = {"run": run + questions * agents, "round": turn, "agent": agent, "agents": agents}
    return pd.DataFrame(columns).assign(answer=np.where(right.ravel(), "T", "H"))


def _right_majority(answers: pd.DataFrame) -> float:
    """Among the agents who gave a clear last answer. A tie counts half."""
    last = mf.read_log(answers, edges="complete").shares().xs(_ROUNDS, level="time")
    return float((1 + np.sign(last["T"].dropna() - 0.5)).mean() / 2)
