"""Fit the shelf's kernels of hosted and open models to public logs, and score them.

    MEANFIELD_RUNS=FOLDER python -m benchmarks.public_shelf [NAME ...]

The score is of a fit to four questions in five, on the runs of the fifth.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import meanfield as mf
from meanfield.data.logs import Log

_FOLDER = Path(__file__).parents[1] / "models"
_SOURCES = {
    "injection": "CampanulaBells/XG-Guard",
    "adversary": "amayuelas/multi-agent-attack",
    "survey": "iNLP-Lab/MultiAgent-Diversity",
}
# By the name on the shelf: the log, and the model's name there.
KERNELS = {
    "gpt-4o-mini": ("injection", "gpt-4o-mini"),
    "gpt-3.5": ("adversary", "gpt-3.5"),
    "Llama-3-8B": ("adversary", "llama3-8b"),
    "Qwen1.5-14B": ("adversary", "qwen1.5-14b"),
    "gpt-5.4-survey": ("survey", "gpt-5.4"),
    "Qwen3.5-27B-survey": ("survey", "Qwen3.5-27B"),
    "Llama-4-Scout-survey": ("survey", "llama-4-scout"),
}
_MOST_RUNS = 200


def make(name: str, runs: Path) -> mf.Logit:
    source, model = KERNELS[name]
    answers, edges = pd.read_csv(runs / source / "answers.csv.gz"), runs / source / "edges.csv.gz"
    log = mf.read_log(
        answers[answers["model"] == model].drop(columns="model"),
        edges=edges if edges.exists() else "complete",
    )
    kernel = mf.fit(log).kernel
    about = {"log": source, "model": model, "source": _SOURCES[source], "held_out": _scores(log)}
    notes = kernel.notes() | {"provenance": kernel.provenance | about}
    return mf.Logit(kernel.states, kernel.coefficients, **notes, options=kernel.options)


def _scores(log: Log) -> dict[str, float]:
    """Root mean square errors in a run's last shares, forecast from its first answers."""
    asked = log.first_answers.groupby("run", sort=False)["question"].first()
    is_held_out = asked.isin(np.sort(asked.unique())[::5])
    fitted = log.select(runs=asked.index[~is_held_out])
    kernel, errors = mf.fit(fitted).kernel, []
    last = int(log.times.max())
    for run in np.random.default_rng(0).permutation(asked.index[is_held_out])[:_MOST_RUNS]:
        own = log.select(runs=[run])
        graph, start, end = own.graph(run), own.states_at(run, 0), own.states_at(run, last)
        free = [agent for agent, role in graph.nodes(data="role") if role != "attacker"]
        if len(start) < len(graph) or not end.keys() & free:
            continue
        before, after = (
            pd.Series([held.get(agent) for agent in free])
            .value_counts()
            .reindex(log.states)
            .fillna(0)
            for held in (start, end)
        )
        options = kernel.options.given_first_answers(before.to_dict(), 0.0)
        among = {"role": "honest"} if len(free) < len(graph) else None
        told = mf.Logit(log.states, {}, clock="rounds", options=options)
        made = mf.forecast(told, graph, [last], start=start, among=among, replicas=1024)
        guesses = np.array([made.shares[0], before / before.sum()])
        # Halved, this is the squared error of either share where there are two.
        errors.append(((guesses - (after / after.sum()).to_numpy()) ** 2).sum(1) / 2)
    own, naive = np.sqrt(np.mean(errors, 0)).round(3).tolist()
    return {"runs": len(errors), "kernel": own, "no_change": naive}


if __name__ == "__main__":
    warnings.simplefilter("ignore", mf.Notice)
    for name in sys.argv[1:] or KERNELS:
        made = make(name, Path(os.environ["MEANFIELD_RUNS"]))
        made.save(_FOLDER / f"{name}.json")
        print(name, made.provenance["held_out"], flush=True)
