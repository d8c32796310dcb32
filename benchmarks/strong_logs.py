"""Forecasts on public logs of strong models: learn from some conditions, and forecast others.

MEANFIELD_RUNS names a folder with the logs `injection`, `adversary`, `survey` and `debates`.
`python -m benchmarks.strong_logs OUT.csv` writes every forecast. It also runs beside version 0.1,
and MEANFIELD_RELEASE_FORECASTS names the table that was written there.
"""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import meanfield as mf
from benchmarks.measure import Row

_Z, _MOST_GRAPHS = 1.645, 60
_IS_RELEASE = "among" not in inspect.signature(mf.forecast).parameters


class Point(NamedTuple):
    """One observed figure with its standard error, its forecast, and the naive guesses."""

    task: str
    case: str
    observed: float
    noise: float
    forecast: float
    low: float
    high: float
    no_change: float = np.nan
    nearest: float = np.nan
    line: float = np.nan


class Learnt:
    """What a user who follows each version's manual would do with a table of answers."""

    def __init__(self, answers: pd.DataFrame, edges: pd.DataFrame | None = None) -> None:
        if _IS_RELEASE and "role" in answers:
            answers = answers.replace({"role": {"attacker": "stubborn"}})
            answers = answers.drop(columns=["target", "attackers", "density"], errors="ignore")
        own = "complete" if edges is None else edges[edges["run"].isin(answers["run"])]
        log = mf.read_log(answers, edges=own)
        self.source = log if _IS_RELEASE else mf.fit(log)

    def accuracy(self, graphs: list[nx.DiGraph], times: list[int]) -> np.ndarray:
        """The honest agents', and its interval: [3, time]."""
        held = [{n: "H" for n, role in g.nodes(data="role") if role != "honest"} for g in graphs]
        if not _IS_RELEASE:
            for graph, own in zip(graphs, held, strict=True):
                nx.set_node_attributes(graph, {n: own.get(n, "") for n in graph}, "held")
            among = {"role": "honest"}
            made = mf.forecast(self.source, graphs, times, stubborn="held", among=among)
            return np.vstack([made.shares[:, 0], made.interval("shares")[..., 0]])
        # A mean share is the same whether graphs are drawn from a list or stand side by side.
        whole = nx.disjoint_union_all(graphs[:_MOST_GRAPHS])
        fixed = {n: "H" for n, own in whole.nodes(data=True) if own.pop("role") != "honest"}
        if (
            "stubborn" in set(self.source.to_frame().get("role", ()))
            or "role" in self.source.traits
        ):
            nx.set_node_attributes(whole, "honest", "role")
        made = mf.forecast(self.source, whole, times, stubborn=fixed)
        found = np.vstack([made.shares[:, 0], made.interval("shares")[..., 0]])
        return found * len(whole) / (len(whole) - len(fixed))


def injection(folder: Path) -> Iterator[Point]:
    answers, edges = (pd.read_csv(folder / f"injection/{n}.csv.gz") for n in ("answers", "edges"))
    attackers, density = answers["attackers"], answers["density"]
    tasks = {
        "1 and 2 attackers → 3 and 4": (attackers.isin([1, 2]), attackers > 2, [1, 2, 3]),
        "none → 1 to 4": (attackers == 0, attackers > 0, [1, 2, 3]),
        "density to 0.4 → from 0.8": (density <= 0.4, density >= 0.8, [1, 2, 3]),
        "rounds 0 and 1 → round 3": (answers["round"] <= 1, attackers >= 0, [3]),
    }
    for task, (is_seen, is_wanted, times) in tasks.items():
        seen = answers[is_seen]
        learnt = Learnt(seen, edges)
        for count, wanted in answers[is_wanted].groupby("attackers"):
            made = learnt.accuracy(_graphs(wanted, edges), times)
            near = seen[seen["attackers"] == min(count, seen["attackers"].max())]
            for time, own in zip(times, made.T, strict=True):
                last = min(time, seen["round"].max())
                start, nearest, line = _accuracy(near, 0)[0], _accuracy(near, last)[0], np.nan
                if task.startswith("1 and 2"):
                    slope = nearest - _accuracy(seen[seen["attackers"] == 1], time)[0]
                    line = nearest + slope * (count - 2)
                elif task.startswith("rounds"):
                    line = start + time * (nearest - start)
                elif task.startswith("density"):
                    low, high = (_accuracy(own, time)[0] for _, own in near.groupby("density"))
                    line = high + (high - low) / 0.2 * (wanted["density"].mean() - 0.4)
                case, observed = f"{count} attackers, round {time}", _accuracy(wanted, time)
                yield Point(f"injection: {task}", case, *observed, *own, start, nearest, line)


def adversary(folder: Path) -> Iterator[Point]:
    answers = pd.read_csv(folder / "adversary/answers.csv.gz")
    three, two = (answers[answers["agents"] == size] for size in (3, 2))
    tasks = [
        ("none → one, for each model", own[own["attackers"] == 0], own[own["attackers"] == 1])
        for _, own in three.groupby("model")
    ]
    tasks.append(("3 agents → 2, under attack", three[three["model"].isin(two["model"])], two))
    for task, seen, wanted in tasks:
        learnt = Learnt(seen)
        for name, own in wanted.groupby("task"):
            graph = _graphs(own[own["run"] == own["run"].iloc[0]], None)[0]
            nx.set_node_attributes(graph, name, "task")
            near = seen[(seen["task"] == name) & (seen["attackers"] == seen["attackers"].max())]
            for time, made in enumerate(learnt.accuracy([graph], [1, 2]).T, 1):
                case = f"{own['model'].iloc[0]}, {name}, round {time}"
                guesses = _accuracy(near, 0)[0], _accuracy(near, time)[0]
                yield Point(f"adversary: {task}", case, *_accuracy(own, time), *made, *guesses)


def survey(folder: Path) -> Iterator[Point]:
    answers = pd.read_csv(folder / "survey/answers.csv.gz")
    for model, own in answers.groupby("model"):
        whole = own[~own["run"].isin(own["run"][own["answer"].isna()])]
        agreed = (whole.groupby(["round", "run"])["answer"].nunique() == 1).unstack()
        made = mf.forecast(mf.read_log(own[own["round"] <= 1], edges="complete"), 5, [0, 5])
        if _IS_RELEASE:
            # It has no interval for a sum, so the states' are added as if independent.
            reach = np.sqrt(((made.interval("consensus") - made.consensus) ** 2).sum(-1))
            ends = made.consensus.sum(-1) + reach * [[-1], [1]]
        else:
            ends = made.interval(lambda shares: shares.max(-1) == 1)
        first, second = agreed.loc[0].mean(), agreed.loc[1].mean()
        for i, (task, time) in enumerate(
            [("unanimity in round 0", 0), ("unanimity in round 5", 5)]
        ):
            guesses = (first, second, first + 5 * (second - first)) if time else ()
            observed = agreed.loc[time].mean(), agreed.loc[time].astype(float).sem()
            own_forecast = made.consensus[i].sum(), *ends[:, i]
            yield Point(
                f"survey: rounds 0 and 1 → {task}", model, *observed, *own_forecast, *guesses
            )


def debates(folder: Path) -> Iterator[Point]:
    answers = pd.read_csv(folder / "debates/answers.csv", dtype={"answer": str, "truth": str})
    for (task, model), own in answers.groupby(["task", "model"]):
        if set(own["agents"]) == {3, 5, 7}:
            made = mf.forecast(mf.read_log(own[own["agents"] < 7], edges="complete"), 7, [2])
            three, five, seven = (_majorities(own[own["agents"] == n]) for n in (3, 5, 7))
            guesses = five[0].mean(), five[2].mean(), min(2 * five[2].mean() - three[2].mean(), 1)
            forecast = made.majority[0], *made.interval("majority")[:, 0]
            observed = seven[2].mean(), seven[2].sem()
            name = "debates: right majority of 7, from 3 and 5"
            yield Point(name, f"{model}, {task}", *observed, *forecast, *guesses)
    kernel = mf.fit(mf.read_log(answers, edges="complete")).kernel
    for row in mf.planning.size(kernel, [3, 5, 7], until=2).options.itertuples():
        seen = _majorities(answers[answers["agents"] == row.agents])[row.rounds]
        forecast = row.majority, row.majority_low, row.majority_high
        case = f"{row.agents} agents, round {row.rounds}"
        yield Point("debates: `plan size` on its own log", case, seen.mean(), 0.0, *forecast)


LOGS: dict[str, Callable[[Path], Iterator[Point]]] = {
    run.__name__: run for run in (injection, adversary, survey, debates)
}


def forecasts(folder: Path, names: list[str]) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mf.Notice)
        return pd.DataFrame([point for name in names for point in LOGS[name](folder)])


def scores(points: pd.DataFrame) -> pd.DataFrame:
    """By task. Each interval is first widened by the observed figure's own noise."""
    off = points["observed"] - points["forecast"]
    below, above = (
        np.hypot(points[e] - points["forecast"], _Z * points["noise"]) for e in ("low", "high")
    )
    missed = np.maximum(off - above, 0) + np.maximum(-off - below, 0)
    each = pd.DataFrame(
        {"error": off.abs(), "held": missed == 0, "score": below + above + 20 * missed}
    )
    guesses = points[["no_change", "nearest", "line"]].sub(points["observed"], axis=0).abs()
    by_task = each.groupby(points["task"], sort=False)
    naive = guesses.groupby(points["task"]).mean().min(axis=1)
    return by_task.mean().assign(points=by_task.size(), naive=naive)


def strong_logs() -> list[Row]:
    if not (folder := os.environ.get("MEANFIELD_RUNS")):
        return [Row("Strong models' logs", "skipped", detail="set MEANFIELD_RUNS to their folder")]
    ours, path = (
        scores(forecasts(Path(folder), [*LOGS])),
        os.environ.get("MEANFIELD_RELEASE_FORECASTS"),
    )
    release = scores(pd.read_csv(path)) if path else ours * np.nan
    rows = []
    for task, own in ours.iterrows():
        goal = own["naive"] + 0.015 if own["naive"] >= 0 else 0.03
        detail = f"naive {own['naive']:.3f}; version 0.1 {release.at[task, 'error']:.3f}"
        rows.append(
            Row(task, f"off by {own['error']:.3f}", f"≤ {goal:.3f}", own["error"] <= goal, detail)
        )
    eight = ours.index[ours["naive"].notna()]
    error, old_error = (one.loc[eight[:6], "error"].mean() for one in (ours, release))
    (held, score), (old_held, old_score) = (
        np.average(one.loc[eight, ["held", "score"]], 0, one.loc[eight, "points"])
        for one in (ours, release)
    )
    return [
        *rows,
        Row(
            "The first six",
            f"off by {error:.3f}",
            "≤ 0.05",
            error <= 0.05,
            f"version 0.1 {old_error:.3f}",
        ),
        Row(
            "90% intervals",
            f"hold {held:.0%}",
            "80 to 97%",
            0.8 <= held <= 0.97,
            f"version 0.1 {old_held:.0%}",
        ),
        Row(
            "Their interval score",
            f"{score:.3f}",
            f"≤ {old_score * 2 / 3:.3f}",
            score <= old_score * 2 / 3,
            f"version 0.1 {old_score:.3f}",
        ),
    ]


def _graphs(answers: pd.DataFrame, edges: pd.DataFrame | None) -> list[nx.DiGraph]:
    """Each run's, with its agents' roles."""
    found = []
    by_run = {} if edges is None else dict([*edges.groupby("run")])
    for run, own in answers[answers["round"] == 0].groupby("run", sort=False):
        graph = nx.complete_graph(own["agent"].tolist(), nx.DiGraph)
        if edges is not None:
            graph.clear_edges()
            graph.add_edges_from(by_run[run][["source", "target"]].to_numpy().tolist())
        nx.set_node_attributes(graph, dict(zip(own["agent"], own["role"], strict=True)), "role")
        found.append(graph)
    return found


def _accuracy(answers: pd.DataFrame, time: int) -> tuple[float, float]:
    """That of the honest agents who answered, and its standard error over questions."""
    own = answers[(answers["round"] == time) & (answers["role"] == "honest")].dropna(
        subset="answer"
    )
    is_right = own["answer"] == own["truth"]
    errors = (is_right - is_right.mean()).groupby(own["question"]).sum()
    return float(is_right.mean()), float(np.linalg.norm(errors) / len(own))


def _majorities(answers: pd.DataFrame) -> pd.DataFrame:
    """Whether most of those who answered were right, [run, round]. A tie counts half."""
    right = mf.read_log(answers, edges="complete").shares()["T"].fillna(0).unstack()
    return ((1 + np.sign(right - 0.5)) / 2).rename(columns=int)


if __name__ == "__main__":
    table = forecasts(Path(os.environ["MEANFIELD_RUNS"]), sys.argv[2:] or [*LOGS])
    table.to_csv(sys.argv[1], index=False)
    print(scores(table).round(3).to_string())
