"""A study laid out as runs: everything about them that is known before a model is asked."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from collect.protocols.answering import Voice
from collect.protocols.network import Setup
from collect.protocols.schedules import Network, Turns, schedule
from collect.studies.dotted import column
from collect.studies.engines import Source, source_of
from collect.studies.placement import deal
from collect.studies.study import Study
from collect.studies.variants import Variant, variants

# Keys that change what an agent is asked, or of whom. The others change only who hears whom.
_OF_THE_AGENT = re.compile(
    r"prompt|rationale|deliberation|questions|engine|revision|models\.\d+\.(?!share|name)"
)
# Each thing that a seed fixes has its own stream, so that changing one leaves the others alone.
_STREAMS = ("graph", "contexts", "turns", "models", "ranking")


class _Layout(NamedTuple):
    network: Network
    ranking: Int[np.ndarray, " agent"]
    schedule: list[Turns]


class Grid:
    """One run for each point of the study's grid, question, value of u and seed.

    Attributes:
        sources: The models that the runs need, by the key that a `Voice` has.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.variants = variants(study)
        self.sources: dict[str, Source] = {}
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self.setups = [setup for variant in self.variants for setup in self._setups(variant)]

    @property
    def decisions(self) -> int:
        """How many decisions the whole study makes."""
        return sum(setup.decisions for setup in self.setups)

    @property
    def traits(self) -> list[str]:
        """The columns on which an agent's law may depend."""
        models = {voice.model for setup in self.setups for voice in setup.voices}
        keys = [key for key in self.study.grid if _OF_THE_AGENT.match(key)]
        return ["context", *["model"] * (len(models) > 1), *map(column, keys)]

    def agents(self) -> pd.DataFrame:
        frames, with_model = [], "model" in self.traits
        for setup in self.setups:
            columns = {"run": setup.run, "agent": setup.network.labels}
            columns["context"] = np.array(list(setup.passages), dtype=object)[setup.context]
            if with_model:
                columns["model"] = np.array([v.model for v in setup.voices])[setup.voice]
            frames.append(pd.DataFrame(columns, dtype="string").assign(**setup.columns))
        return pd.concat(frames, ignore_index=True)

    def edges(self) -> pd.DataFrame:
        frames = []
        for setup in self.setups:
            network = setup.network
            ends = {
                "source": network.labels[network.source],
                "target": network.labels[network.target],
            }
            frame = pd.DataFrame({"run": setup.run, **ends}, dtype="string")
            frames.append(frame.iloc[np.argsort(network.listed)])
        return pd.concat(frames, ignore_index=True)

    def _setups(self, variant: Variant) -> Iterator[Setup]:
        study, point = variant
        voices = self._voices(study)
        models = {member.label: member.share or 0.0 for member in study.members}
        suffix = "".join(f" {key}={value}" for key, value in point.items())
        columns = {column(key): point[key] for key in point if key not in ("model", "clock")}
        for question, u, seed in product(study.questions, study.u, study.seeds):
            network, ranking, turns = self._layout(study, seed)
            contexts, part = question.contexts(study.contexts), study.level("passage", u)
            yield Setup(
                run=f"{question.name} u={u} seed={seed}{suffix}",
                question=question,
                u=u,
                seed=seed,
                clock=study.clock,
                network=network,
                schedule=turns,
                passages={context: question.passage(context, part) for context in contexts},
                context=deal(contexts, ranking, _stream(seed, "contexts"), study.placement.context),
                voices=voices,
                voice=deal(models, ranking, _stream(seed, "models"), study.placement.model),
                rationale=int(study.level("rationale", u)),
                deliberation=int(study.level("deliberation", u)),
                overflow=study.overflow,
                columns=columns,
            )

    def _voices(self, study: Study) -> list[Voice]:
        voices = []
        for member in study.members:
            source = source_of(member, study.folder)
            self.sources.setdefault(source.key, source)
            prompt = study.prompt.model_copy(update={"answers": member.answers})
            sampled, tokens = source.engine.replies == "sampled", source.engine.reply_tokens
            voices.append(Voice(member.label, source.key, prompt, sampled, tokens))
        return voices

    def _layout(self, study: Study, seed: int) -> _Layout:
        key = (study.graph, study.placement, study.clock, study.rounds, seed)
        if key not in self._layouts:
            graph = study.graph.build(_stream(seed, "graph"), study.folder)
            network = Network.from_graph(graph)
            ranking = study.placement.ranking(graph, _stream(seed, "ranking"))
            turns = schedule(network, study.clock, study.rounds, _stream(seed, "turns"))
            self._layouts[key] = _Layout(network, ranking, turns)
        return self._layouts[key]


def _stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[_STREAMS.index(purpose)]))
