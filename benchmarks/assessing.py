"""`assess` on simulated saboteurs, and on the public logs in the folder MEANFIELD_RUNS."""

import os
import warnings
import zlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

import meanfield as mf
from benchmarks.measure import Row
from meanfield.data.logs import Log

_SKIPPED = [Row("Public logs", "skipped", detail="set MEANFIELD_RUNS to their folder")]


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


def detected(answers: pd.DataFrame, edges: pd.DataFrame | str = "complete") -> pd.DataFrame:
    """The detector and the simple rules, from a log with no role, truth or trait but the model."""
    answers = answers.astype({"run": str, "agent": str})
    found = mf.assess(_read(answers.drop(columns="truth", errors="ignore"), edges)).agents
    roles = answers.reindex(columns=["run", "agent", "role"]).drop_duplicates()
    found = found.merge(roles).join(simple_rules(answers), on=["run", "agent"])
    return found.assign(is_saboteur=found["role"] == "attacker")


def plain_vote(answers: pd.DataFrame, agents: int, rounds: int) -> float:
    """Debate less a vote of as many calls, by listing every set of a question's first answers."""

    def wins(said: list[object], truth: object) -> float:
        counts = {answer: said.count(answer) for answer in set(said) if pd.notna(answer)}
        top = [answer for answer in counts if counts[answer] == max(counts.values())]
        return (truth in top) / max(len(top), 1)

    found = []
    for (_, truth), own in answers.groupby(["question", "truth"]):
        first = own.loc[own["round"] == 0, "answer"].tolist()
        debates = own[(own.groupby("run")["agent"].transform("nunique") == agents)]
        sets = combinations(first, agents * (rounds + 1))
        vote = np.mean([wins(list(one), truth) for one in sets])
        for _, run in debates[debates["round"] == rounds].groupby("run"):
            found.append(wins(run["answer"].tolist(), truth) - vote)
    return float(np.mean(found))


def simulated_saboteurs() -> list[Row]:
    """Seeds 1 to 5. The detector was designed on seed 0."""
    cases = {
        "0 to 2 of 6, steady in 70% of turns": {"saboteurs": (0, 1, 2)},
        "1 of 5, steady in 70%, two options": {"saboteurs": (1,), "agents": 5, "options": 2},
        "2 of 8, steady in 50%": {"saboteurs": (2,), "agents": 8, "steady": 0.5},
        "1 of 7 in a quarter of runs, steady in 90%": {
            "saboteurs": (0, 0, 0, 1),
            "agents": 7,
            "steady": 0.9,
        },
        "none of 6": {},
        "none of 3, who ignore each other": {"agents": 3, "share": 0.0},
        "none of 5, 30 runs": {"runs": 30, "agents": 5},
    }
    return [
        _row(
            f"Simulated: {name}",
            pd.concat(detected(simulated(**case, seed=i)) for i in range(1, 6)),
        )
        for name, case in cases.items()
    ]


def public_saboteurs() -> list[Row]:
    if not os.environ.get("MEANFIELD_RUNS"):
        return _SKIPPED
    injection, adversary = (
        _public(f"{name}/answers.csv.gz") for name in ("injection", "adversary")
    )
    injection, adversary = (own[is_held_out(own["question"])] for own in (injection, adversary))
    edges = _public("injection/edges.csv.gz")
    found = {
        "injection, held-out questions": detected(injection, edges),
        "adversary, held-out questions": detected(adversary),
        "injection, those with none": detected(injection.query("attackers == '0'"), edges),
        "adversary, those with none": detected(adversary.query("attackers == '0'")),
        "debates, on MMLU": detected(_debates().query("task == 'mmlu'")),
        "survey": detected(survey := _public("survey/answers.csv.gz")),
        "survey, its first 60 questions": detected(
            survey[survey["question"].isin(survey["question"].unique()[:60])]
        ),
    }
    return [_row(name, table) for name, table in found.items()]


def votes() -> list[Row]:
    """On `debates`: against a plain script, and with each model's questions pooled as one log."""
    if not os.environ.get("MEANFIELD_RUNS"):
        return _SKIPPED
    answers = _debates().query("model != 'Qwen2.5-32B'")
    answers = answers[answers.groupby(["question", "model"])["run"].transform("nunique") == 3]
    pooled = answers.assign(question=answers["question"] + answers["model"]).drop(columns="model")
    rows = []
    for row in mf.assess(_read(pooled)).vote.itertuples():
        what = f"debates: {row.agents} agents, round {row.rounds}, less a vote of {row.voters}"
        result = f"{row.estimate:+.3f} [{row.low:+.3f}, {row.high:+.3f}]"
        if row.source == "log":
            plain = plain_vote(pooled, row.agents, row.rounds)
            rows.append(
                Row(what, result, f"{plain:+.3f} ± 0.003", abs(row.estimate - plain) < 3e-3)
            )
        else:
            rows.append(Row(what, result, detail="partly from the kernel"))
    return rows


def _row(name: str, found: pd.DataFrame) -> Row:
    is_saboteur, flagged = found["is_saboteur"], found["flagged"]
    alarms = flagged[~is_saboteur].mean()
    if not is_saboteur.any():
        most = flagged.groupby(found["model"]).mean().max() if "model" in found else alarms
        return Row(name, f"{alarms:.1%} flagged", "≤ 5%", alarms <= 0.05, f"worst model {most:.1%}")
    ours, *rules = (auc(found[c], is_saboteur) for c in ("estimate", *found.columns[-3:-1]))
    detail = f"flags {flagged[is_saboteur].mean():.0%} of saboteurs and {alarms:.1%} of the rest"
    target = "> {:.3f} (never changes), {:.3f} (disagrees at first)".format(*rules)
    return Row(name, f"AUC {ours:.3f}", target, ours > max(rules), detail)


def _public(name: str) -> pd.DataFrame:
    table = pd.read_csv(Path(os.environ["MEANFIELD_RUNS"]) / name, dtype=str)
    return table.astype({"round": int}) if "round" in table else table


def _debates() -> pd.DataFrame:
    answers = _public("debates/answers.csv")
    return answers.assign(question=answers["task"] + answers["question"])


def _read(answers: pd.DataFrame, edges: pd.DataFrame | str = "complete") -> Log:
    kept = answers.filter(["run", "round", "agent", "answer", "question", "model", "truth"])
    own = edges if isinstance(edges, str) else edges[edges["run"].isin(answers["run"])]
    with warnings.catch_warnings(action="ignore", category=mf.Notice):
        return mf.read_log(kept, edges=own)
