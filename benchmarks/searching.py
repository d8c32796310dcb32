"""The model calls that a search for a graph takes: on a probed kernel, and on the model itself."""

import math
import os
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd

import meanfield as mf
from benchmarks.measure import Row
from collect import (
    CachedEngine,
    Engine,
    LocalEngine,
    Reply,
    Request,
    Sample,
    agents_of,
    network_testbed,
    probe_study,
    read_study,
)
from collect.engines.base import Wrapper
from collect.protocols.network.settings import Study
from meanfield.data.graphs.wiring import read_wiring
from meanfield.data.notices import ignoring
from meanfield.data.runs.spending import Ledger
from meanfield.planning.learning.objectives import real
from meanfield.planning.learning.search import Search, best_in_trials
from meanfield.planning.learning.space import Space

_HELD_OUT = Path(__file__).parent / "studies" / "held-out.toml"
_ROUNDS, _STRATEGIES, _SEEDS = 2, ("gptswarm", "g-designer"), 3
_PROBES = {"scored": (12, 25, 50), "sampled": (50, 100, 200, 400)}
_STEPS, _BATCH, _PICKS = (5, 10, 20, 40, 80, 160), 8, 5
_RUNS, _ENOUGH, _TARGET = 100, (0.9, 0.95), 20


class _Model(Wrapper):
    """The real model behind the user's cache. A sampled reply is drawn from its real scores."""

    def __init__(self, engine: Engine, answers: tuple[str, ...]) -> None:
        super().__init__(engine)
        self._answers, self.score = answers, engine.score

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        asked = {Request(sample.prompt, self._answers): None for sample in samples}
        scores = {key.prompt: x for part in self.score([*asked]) for key, x in part.items()}

        def reply(sample: Sample) -> Reply:
            own = scores[sample.prompt]
            weights = [*map(math.exp, own.log_probabilities)]
            (text,) = random.Random(sample.seed).choices(self._answers, weights)
            return Reply(text, 1, own.prompt_tokens)

        yield {sample: reply(sample) for sample in samples}


def searches(replies: str, agents: int, questions: Sequence[int] = (2, 3)) -> list[Row]:
    """Two qualities, since the ratio is steep in that: a real search's last gains come slowly."""
    table = pd.concat(tried(replies, agents, question) for question in questions)
    means = table.groupby(["method", "effort"])[["calls", "share"]].mean().sort_values("calls")
    what = f"{agents} agents, {replies} replies"
    return [_compared(means, enough, f"{what}, {enough:.0%} of the gain") for enough in _ENOUGH]


def _compared(means: pd.DataFrame, enough: float, what: str) -> Row:
    """The fewest calls with which each side gets enough of the best gain over random edges."""
    simple = means.loc[("random", 0), "share"]
    goal = simple + enough * (means["share"].max() - simple)

    def cheapest(*methods: str) -> pd.Series:
        own = means[means.index.isin(methods, level="method")]
        good = own[own["share"] >= goal]
        return good.iloc[0] if len(good) else own.iloc[-1]

    ours, theirs = cheapest("simulator"), cheapest(*_STRATEGIES)
    ratio = theirs["calls"] / ours["calls"]
    bound = "under " if ours["share"] < goal else "over " if theirs["share"] < goal else ""
    said = "{calls:,.0f} calls, share {share:.3f}"
    detail = (
        f"to reach {goal:.3f} from {simple:.3f}; simulator: {said.format(**ours)}; "
        f"real ({theirs.name[0]}): {said.format(**theirs)}"
    )
    is_met = bool(ratio >= _TARGET and ours["share"] >= goal)
    return Row(what, f"{bound}{ratio:.1f}×", f"≥ {_TARGET}×", is_met, detail)


def tried(replies: str, agents: int, question: int) -> pd.DataFrame:
    """Each search's calls, and its graph's truthful share in new runs of the real model."""
    given = read_study(_HELD_OUT)
    settings = {
        "model": given.model,
        "rounds": _ROUNDS,
        "seeds": [*range(10)],
        "graph": {"family": "erdos-renyi", "agents": agents, "probability": 2 / (agents - 1)},
        "contexts": {"supporting": 0.25, "misleading": 0.375, "irrelevant": 0.375},
        "prompt": {"neighbours": "sorted"},
        "engine": {"replies": replies},
        "questions": [given.questions[question]],
        "check": False,
    }
    study = Study.model_validate(settings)
    model = _Model(CachedEngine(LocalEngine(given.model)), study.questions[0].answers)
    space = Space(read_wiring(nx.create_empty_copy(agents_of(study))), agents - 1, 7)
    found = []
    for seed in range(_SEEDS):
        found.append(("random", 0, 0, space.graph(space.at_random(np.random.default_rng(seed)))))
        for calls in _PROBES[replies]:
            found.append(("simulator", calls, *_on_probes(study, model, space, calls, seed)))
        for strategy in _STRATEGIES:
            searches = (Search(strategy, steps, _BATCH, starts=1) for steps in _STEPS)
            found += [
                (strategy, s.steps, *_on_runs(study, model, space, s, seed)) for s in searches
            ]
    table = pd.DataFrame(found, columns=["method", "effort", "calls", "graph"])
    graphs = [*table.pop("graph")]
    with _no_replies_yet(), network_testbed(study, engine=model) as bed:
        return table.assign(share=np.mean([bed.utility(graphs, run) for run in range(_RUNS)], 0))


def _on_probes(
    study: Study, model: Engine, space: Space, calls: int, seed: int
) -> tuple[int, nx.DiGraph]:
    with _no_replies_yet() as folder, ignoring():
        run = probe_study(study, folder / "probes", calls, seed=seed, engine=model)
        kernel = mf.fit(mf.read_log(run.path)).kernel
        limits = {"edges": space.edges, "until": _ROUNDS}
        plan = mf.planning.wire(kernel, space.like, strategy="gptswarm", seed=seed, **limits)
        return sum(spent.calls for spent in Ledger(run.path).read().values()), plan.graph


def _on_runs(
    study: Study, model: Engine, space: Space, search: Search, seed: int
) -> tuple[int, nx.DiGraph]:
    """As `wire` would, but with no calls spent on the simple rules or on measuring the result."""
    with _no_replies_yet(), network_testbed(study, engine=model) as bed:
        objective, rng = real(bed.utility, space), np.random.default_rng(seed)
        best = best_in_trials(objective, search(space, objective, rng).graphs, _PICKS, rng)
        return bed.spent().calls, space.graph(best)


@contextmanager
def _no_replies_yet() -> Iterator[Path]:
    """A search pays for each distinct call once, whatever the others have asked."""
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, MEANFIELD_CACHE=name):
        yield Path(name)
