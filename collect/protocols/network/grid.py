"""A study laid out as runs: everything about them that is known before a model is asked."""

import re
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from collect.protocols.choices import MISSING
from collect.protocols.network.answering import PromptedRespondent, prompted
from collect.protocols.network.casts import cast, fixed_traits
from collect.protocols.network.controls import numbers
from collect.protocols.network.dialogue import Level, Setup
from collect.protocols.network.graphs import GraphFile
from collect.protocols.network.settings import Study
from collect.protocols.network.variants import Variant, variants
from collect.protocols.schedules import Adjacency, Turns, schedule
from collect.questions.question import Question
from collect.runner.models import OpenModels
from collect.study.arms import ARM, keys_of
from collect.study.dotted import column
from collect.study.models import Source, gpu_users
from collect.study.sizes import RunSize, require_within_limits
from meanfield.data.errors import InputError
from meanfield.data.logs.roles import STUBBORN

# Keys that change what an agent is asked, or of whom. The others change only who hears whom.
_OF_THE_AGENT = re.compile(
    r"prompt|rationale|deliberation|questions|engine|revision|models\.\d+\.(?!share|name)"
)
# Each thing that a seed fixes has its own stream, so that changing one leaves the others alone.
_STREAMS = ("graph", "contexts", "turns", "models", "ranking", "stubborn", "at_random")


class _SeededGraph(NamedTuple):
    network: Adjacency
    ranking: Int[np.ndarray, " agent"]
    fixed: dict[str, np.ndarray]


class Grid:
    """One run for each arm, point of the study's grid, question, value of u and seed.

    Attributes:
        sources: The models that the runs need, by the key that a `PromptedRespondent` has.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.variants = variants(study)
        self.sources: dict[str, Source] = {}
        self._layouts: dict[tuple[object, ...], _SeededGraph] = {}
        self._schedules: dict[tuple[object, ...], list[Turns]] = {}
        studies = [variant.study for variant in self.variants]
        for plain in studies:
            self._add_sources(plain)
        self._respondents = [_respondents(plain) for plain in studies]
        # What the file says comes first, since a graph may take minutes to build.
        sizes = [RunSize(s.runs, getattr(s.graph, "agents", 1), 0, s.rounds + 1) for s in studies]
        require_within_limits(sizes)
        require_within_limits(list(map(self._size, studies)))
        each = map(self._setups, self.variants, self._respondents)
        self.setups = [setup for setups in each for setup in setups]

    def settle(self, models: OpenModels) -> None:
        """Choose what the study leaves to us, now that its chat models and functions are known."""
        for (study, _), respondents in zip(self.variants, self._respondents, strict=True):
            # In place, since the variant's setups all hold this list.
            respondents[:] = _respondents(study, models)

    @property
    def decisions(self) -> int:
        """How many decisions the whole study makes."""
        return sum(setup.decisions for setup in self.setups)

    @cached_property
    def traits(self) -> list[str]:
        """The columns on which an agent's kernel may depend."""
        models = {respondent.model for setup in self.setups for respondent in setup.respondents}
        keys = [key for key in self.study.grid if _OF_THE_AGENT.match(key)]
        if any(_OF_THE_AGENT.match(key) for arm in self.study.arms for key in keys_of(arm)):
            keys.append(ARM)
        return ["context", *["model"] * (len(models) > 1), *map(column, keys)]

    def agents(self) -> pd.DataFrame:
        frames, with_model = [], "model" in self.traits
        with_stubborn = any((setup.stubborn != MISSING).any() for setup in self.setups)
        for setup in self.setups:
            columns = {"run": setup.run, "agent": setup.network.labels}
            columns["context"] = np.array(list(setup.passages), dtype=object)[setup.context]
            if with_model:
                columns["model"] = np.array([v.model for v in setup.respondents])[setup.respondent]
            if with_stubborn:
                columns[STUBBORN] = np.array([*setup.question.grades, None])[setup.stubborn]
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

    def _size(self, study: Study) -> RunSize:
        """Every seed's graph is taken to be as large as the first's."""
        network = self._layout(study, study.seeds[0]).network
        return RunSize(study.runs, len(network), len(network.source), study.rounds + 1)

    def _setups(self, variant: Variant, respondents: list[PromptedRespondent]) -> Iterator[Setup]:
        study, point = variant
        suffix = "".join(f" {key}={value}" for key, value in point.items())
        columns = {column(key): point[key] for key in point if key not in ("model", "clock")}
        for question, u, seed in product(study.questions, study.u, study.seeds):
            network, ranking, fixed = self._layout(study, seed)
            who = cast(study, question, fixed, ranking, partial(_stream, seed))
            values = numbers([u])
            yield Setup(
                run=f"{question.name} u={u} seed={seed}{suffix}",
                question=question,
                seed=seed,
                clock=study.clock,
                network=network,
                schedule=self._schedule(study, network, values, seed),
                levels=[_level(study, question, who.contexts, value) for value in values],
                context=who.context,
                respondents=respondents,
                respondent=who.model,
                stubborn=who.stubborn,
                overflow=study.overflow,
                columns=columns,
            )

    def _add_sources(self, study: Study) -> None:
        sources = [study.source(member) for member in study.members]
        for source in sources:
            known = self.sources.get(source.key, source)
            beside = max(known.gpu_users or 1, gpu_users(sources))
            self.sources[source.key] = known._replace(gpu_users=beside)

    def _layout(self, study: Study, seed: int) -> _SeededGraph:
        key = (study.graph.model_dump_json(), study.placement, seed)
        if key not in self._layouts:
            if isinstance(study.graph, GraphFile):
                ends_only = study.conventions.edges == "ends only"
                graph = study.graph.read(study.folder, ends_only=ends_only)
            else:
                graph = study.graph.build(_stream(seed, "graph"))
            ranking = study.placement.ranking(graph, _stream(seed, "ranking"))
            fixed = fixed_traits(study, graph)
            self._layouts[key] = _SeededGraph(Adjacency.from_graph(graph), ranking, fixed)
        return self._layouts[key]

    def _schedule(
        self, study: Study, network: Adjacency, values: list[float], seed: int
    ) -> list[Turns]:
        breaks = tuple(t for t in range(1, len(values)) if values[t] != values[t - 1])
        key = (network, study.clock, study.rounds, breaks)
        if key not in self._schedules:
            rng = _stream(seed, "turns")
            self._schedules[key] = schedule(network, study.clock, study.rounds, rng, breaks)
        return self._schedules[key]


def _respondents(study: Study, models: OpenModels | None = None) -> list[PromptedRespondent]:
    found = []
    for member in study.members:
        source = study.source(member)
        if models and models.sources[source.key].engine.is_function:
            source = source.as_function()
        for key in ("rationale", "deliberation") if source.engine.is_function else ():
            if study.level(key, max(numbers(study.u))):
                raise InputError(f'A function gives only answers. Leave "{key}" out of the study.')
        prompt = study.prompt.model_copy(update={"answers": member.answers})
        chat = bool(models and models.is_chat(source.key))
        found.append(prompted(source, prompt, study.conventions, chat=chat))
    return found


def _level(study: Study, question: Question, contexts: list[str], u: float) -> Level:
    passages = {name: question.passage(name, study.level("passage", u)) for name in contexts}
    return Level(u, passages, int(study.level("rationale", u)), int(study.level("deliberation", u)))


def _stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[_STREAMS.index(purpose)]))
