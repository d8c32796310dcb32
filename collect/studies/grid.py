"""A study laid out as runs: everything about them that is known before a model is asked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, zip_longest

import networkx as nx
import numpy as np
import pandas as pd

from collect.protocols.network import Conversation
from collect.protocols.schedules import Turn, schedule
from collect.studies.study import Study
from collect.tasks.questions import Question


@dataclass(frozen=True)
class Network:
    """What a seed fixes for all its runs, so that they differ only in question and u."""

    graph: nx.DiGraph
    contexts: dict[str, str]
    batches: list[list[Turn]]


class Grid:
    """One run for each question, value of u and seed."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.networks = {seed: _network(study, seed) for seed in study.seeds}

    @property
    def decisions(self) -> int:
        """How many decisions the whole study makes."""
        turns = sum(len(batch) for network in self.networks.values() for batch in network.batches)
        return turns * len(self.study.questions) * len(self.study.u)

    def agents(self) -> pd.DataFrame:
        rows = [(c.run, *agent) for c in self._runs() for agent in c.contexts.items()]
        return pd.DataFrame(rows, columns=["run", "agent", "context"], dtype="string")

    def edges(self) -> pd.DataFrame:
        rows = [(c.run, *edge) for c in self._runs() for edge in self.networks[c.seed].graph.edges]
        return pd.DataFrame(rows, columns=["run", "source", "target"], dtype="string")

    def batches(self) -> Iterator[list[tuple[Conversation, Turn]]]:
        """The study's batches in order. All the runs on one question advance together."""
        for question in self.study.questions:
            runs = self._conversations(question)
            schedules = (self.networks[run.seed].batches for run in runs)
            for batches in zip_longest(*schedules, fillvalue=()):
                together = zip(runs, batches, strict=True)
                yield [(run, turn) for run, batch in together for turn in batch]

    def _runs(self) -> list[Conversation]:
        return [run for question in self.study.questions for run in self._conversations(question)]

    def _conversations(self, question: Question) -> list[Conversation]:
        return [
            Conversation(
                run=f"{question.name} u={u} seed={seed}",
                question=question,
                u=u,
                seed=seed,
                clock=self.study.clock,
                prompt=self.study.prompt,
                contexts=self.networks[seed].contexts,
            )
            for u, seed in product(self.study.u, self.study.seeds)
        ]


def _network(study: Study, seed: int) -> Network:
    # Separate streams, so that a change of clock or mix leaves the seed's graph as it was.
    for_graph, for_contexts, for_turns = np.random.default_rng(seed).spawn(3)
    graph = nx.relabel_nodes(study.graph.build(for_graph, study.folder), str)
    contexts = dict(zip(graph, study.contexts.deal(len(graph), for_contexts), strict=True))
    return Network(graph, contexts, schedule(graph, study.clock, study.rounds, for_turns))
