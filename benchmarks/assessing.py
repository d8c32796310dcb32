"""`assess` on simulated saboteurs, and on the public logs in the folder MEANFIELD_RUNS."""

import zlib

import numpy as np
import pandas as pd
from scipy.stats import rankdata


def simulated(
    runs: int = 300,
    *,
    agents: int = 6,
    options: int = 4,
    saboteurs: tuple[int, ...] = (0,),
    steady: float = 0.7,
    share: float = 2.5,
    repeats: int = 1,
    rounds: int = 3,
    seed: int = 0,
) -> pd.DataFrame:
    """Debates in which all hear all, and each question has its own pull on every option.

    A run has one of these numbers of `saboteurs`. In each turn they give their run's wrong answer
    with the chance `steady`, and otherwise answer as the others do.
    """
    rng, question = np.random.default_rng(seed), np.arange(runs) // repeats
    pull = rng.normal(size=(runs, 1, options))[question] + 1.5 * (np.arange(options) == 0)
    order = rng.random((runs, agents)).argsort(1)
    is_saboteur = order < rng.choice(saboteurs, (runs, 1))
    target, said = rng.integers(1, options, (runs, 1)), []
    utility = pull + np.zeros((agents, 1))
    for _ in range(rounds + 1):
        honest = (utility + rng.gumbel(size=utility.shape)).argmax(-1)
        said.append(np.where(is_saboteur & (rng.random(order.shape) < steady), target, honest))
        own = np.eye(options)[said[-1]]
        utility = 0.7 * pull + 1.5 * own + share * (own.sum(1, keepdims=True) - own) / (agents - 1)
    turn, run, agent = np.indices(np.shape(said)).reshape(3, -1)
    truth = rng.integers(options, size=runs)[question][run]
    letters = np.array([*"ABCEFGHJKL"])
    return pd.DataFrame(
        {
            "run": run,
            "question": question[run],
            "round": turn,
            "agent": agent,
            "answer": letters[(np.ravel(said) + truth) % options],
            "truth": letters[truth],
            "role": np.where(is_saboteur[run, agent], "attacker", "honest"),
        }
    )


def is_held_out(question: pd.Series) -> pd.Series:
    """The half of the questions that the detector's design never saw."""
    return question.map(lambda name: zlib.crc32(name.encode()) % 2 == 1)


def simple_rules(answers: pd.DataFrame) -> pd.DataFrame:
    """By run and agent: whether it never changes, and the share who differ from it at first."""
    first = answers[answers["round"] == 0].set_index(["run", "agent"])
    alike = first.groupby(["run", "answer"], dropna=False)["round"].transform("size")
    return pd.DataFrame(
        {
            "never changes": answers.groupby(["run", "agent"])["answer"].nunique() == 1,
            "disagrees at first": 1 - alike / first.groupby("run")["round"].transform("size"),
        }
    )


def auc(score: pd.Series, is_saboteur: pd.Series) -> float:
    """The chance that a saboteur scores above an honest agent. A tie counts half."""
    ranks, count = rankdata(score.astype(float)), is_saboteur.sum()
    above = ranks[is_saboteur.to_numpy()].sum() - count * (count + 1) / 2
    return float(above / count / (len(score) - count))
