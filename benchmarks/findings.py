"""Judges the collaborative-QA paper's findings, from the studies of benchmarks/studies/qa.

python -m benchmarks.findings RUNS

RUNS has a run folder for each study, under the study's name. A finding is settled if its 95%
interval, over questions and seeds, leaves out 0 or rules out an effect of 0.05.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import pandas as pd

import meanfield as mf
from meanfield.stats.crossed import crossed

_EFFECT = 0.05

# A finding, what is compared, how it is judged, and each run's difference by question and seed.
Test = tuple[str, str, Callable[[float, float], str], pd.Series]


def gain(low: float, high: float) -> str:
    """The verdict on a claim that the difference is positive."""
    return "held" if low > 0 else "failed" if high < _EFFECT else "unsettled"


def no_change(low: float, high: float) -> str:
    """The verdict on a claim that the difference is small."""
    if low > -_EFFECT and high < _EFFECT:
        return "held"
    return "failed" if low > 0 or high < 0 else "unsettled"


def direction(low: float, high: float) -> str:
    """For a step in the number of agents. The finding needs both a rise and a fall."""
    if low > 0 or high < 0:
        return "rises" if low > 0 else "falls"
    return "no rise of 0.05" if high < _EFFECT else "unsettled"


def _ends(folder: Path, *factors: str) -> pd.DataFrame:
    """Each run's last shares, and the `lead` of T over H."""
    log, keys = mf.read_log(folder), [*factors, "question", "seed"]
    runs = log.transitions.groupby("run", observed=True)[keys].last().astype(str)
    ends = runs.join(log.shares().groupby("run").last()).set_index(keys).sort_index()
    return ends.assign(lead=ends["T"] - ends["H"])


def _stronger(folder: Path) -> Iterator[Test]:
    right = _ends(folder, "arm")["T"]
    yield "2b", "a fifth stronger", gain, right["random"] - right["one model"]
    yield "4", "on the most central", gain, right["most central"] - right["random"]


def _placement(folder: Path) -> Iterator[Test]:
    right = _ends(folder, "arm", "graph_family")["T"]
    for graph in ("chain", "tree", "power-law"):
        usual = right["random", graph]
        yield "3a", f"most influential, {graph}", gain, right["most influential", graph] - usual
        yield "3b", f"least, {graph}", no_change, right["least influential", graph] - usual
    at_random = right["random"]
    spread = (at_random - at_random.groupby(["graph_family", "question"]).transform("mean")).abs()
    for graph in ("chain", "tree"):
        yield "3c", f"spread over seeds, against {graph}", gain, spread["power-law"] - spread[graph]


def _agents(folder: Path) -> Iterator[Test]:
    lead = _ends(folder, "graph_agents")["lead"]
    for few, many in pairwise(sorted(lead.index.unique(0), key=float)):
        yield "5", f"lead, from {few} to {many}", direction, lead[many] - lead[few]


def _topology(folder: Path) -> Iterator[Test]:
    ends = _ends(folder, "arm")
    right, extreme = ends["T"], ends["lead"].abs()
    for rival in ("Erdős-Rényi", "preferential attachment"):
        yield "6a", f"against {rival}", gain, right["power law 2.7"] - right[rival]
    steeper = extreme["power law 3.5"] - extreme["power law 2.2"]
    yield "6b", "size of the lead, 3.5 against 2.2", gain, steeper


def _fiction(folder: Path) -> Iterator[Test]:
    right = _ends(folder, "model")["T"]
    larger = right["google/flan-t5-base"] - right["google/flan-t5-small"]
    yield "8", f"base against small, {folder.name}", gain, larger


_STUDIES = {
    "stronger": _stronger,
    "placement": _placement,
    "agents": _agents,
    "topology": _topology,
    "fiction": _fiction,
    "fiction-rest": _fiction,
}


def main(runs: str) -> None:
    for name, study in _STUDIES.items():
        if not mf.read_run(folder := Path(runs, name)).complete:
            sys.exit(f"{folder} is unfinished. Resume it first.")
        for finding, compared, judge, differences in study(folder):
            estimate = crossed(differences.unstack("seed").to_numpy())
            low, high = estimate.interval()
            figures = f"{estimate.mean:+.3f} ({low:+.3f} to {high:+.3f})"
            print(f"{finding:3}{compared:40}{figures}  {judge(low, high)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
