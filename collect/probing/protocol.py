"""A probe, as work for the runner: each batch is chosen by what the ones before it found."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from collect.probing import records
from collect.probing.asking import Allowance, CountedEngine, ask
from collect.probing.choosing import STRATEGIES, Strategy, choose, first_batch
from collect.probing.evidence import Evidence
from collect.probing.folders import BATCHES, ProbeFolder
from collect.probing.readers import Readers, require_probeable
from collect.probing.records import Row
from collect.probing.situations import READER, Situation
from collect.protocols.network.grid import Grid
from collect.protocols.network.protocol import NetworkProtocol
from collect.protocols.network.settings import Study
from collect.runner.engines import Given
from collect.runner.folders import Manifest, StoredParts, Tables
from collect.runner.models import OpenModels
from collect.runner.protocol import AbstractProtocol
from collect.runner.running import run
from collect.settings import require_whole
from collect.study.models import Source
from collect.study.toml_files import Content
from meanfield.data.errors import InputError, at_most, notice, one_of
from meanfield.data.progress import Progress, unwatched
from meanfield.data.runs import Run

_MOST_CALLS = 1_000_000


@dataclass
class ProbeProtocol(AbstractProtocol[Study, list[Row]]):
    """A study's network is laid out as for a run, and only says what is worth asking."""

    calls: int
    strategy: Strategy
    seed: int
    takes_functions = True

    def folder(self, path: Path) -> ProbeFolder:
        return ProbeFolder(path, partial(self._log, path))

    @property
    def sources(self) -> Mapping[str, Source]:
        return self._network.sources

    def settings(self, *, with_defaults: bool = True) -> Content:
        options = {"calls": int(self.calls), "strategy": self.strategy, "seed": int(self.seed)}
        return self._network.settings(with_defaults=with_defaults) | {"probe": options}

    @property
    def tables(self) -> Tables:
        return self._network.tables

    def layout(self) -> Manifest:
        return self._network.layout() | {"decisions": int(self.calls)}

    def prepare(self, models: OpenModels) -> None:
        self._network.prepare(models)
        self._evidence = Evidence(Readers(self._network.grid, self._network.capacities))

    def batches(
        self, models: OpenModels, stored: StoredParts, progress: Progress
    ) -> Iterator[list[Row]]:
        evidence, allowance = self._evidence, Allowance(self.calls)
        for row in (row for part in stored.read(None) for row in part.to_pylist()):
            evidence.add([records.probe_in(row)])
            models.missing.count(row["model"], "answers", Counter([row["status"]]))
            allowance.made = row["calls"]
        engines = {key: CountedEngine(each, allowance) for key, each in models.engines.items()}
        for step in count(len(stored.numbers)):
            # A generator for each batch, so that a probe which resumes draws what it would have.
            rng = np.random.default_rng([self.seed, step + 1])
            if not (situations := self._next_situations(step, allowance.left, rng)):
                break
            # A score may take a further call, which fails if none is left. That is no fault.
            most = sum(evidence.readers.all[each[READER]].cost + 1 for each in situations)
            watch = models.watch if most <= allowance.left else None
            asked = ask(evidence, situations, engines, rng, watch)
            yield [row | {"step": step, "calls": allowance.made} for _, row in asked]
            evidence.add(probe for probe, _ in asked)
            progress(allowance.made, self.calls)
        progress(self.calls, self.calls)

    def rows(self, batch: list[Row]) -> list[Row]:
        return batch

    def decisions(self, batch: list[Row]) -> Counter[str]:
        readers = self._evidence.readers.all
        numbers = (records.probe_in(row).situation[READER] for row in batch)
        return Counter(readers[number].respondent.engine for number in numbers)

    @cached_property
    def _network(self) -> NetworkProtocol:
        network = NetworkProtocol(self.study)
        _check(network.grid, self.calls, self.strategy, self.seed)
        return network

    def _next_situations(self, step: int, calls: int, rng: np.random.Generator) -> list[Situation]:
        if not step:
            return first_batch(self._evidence.readers, calls, rng)
        return choose(self._evidence, self.strategy, calls, rng) if calls else []

    def _log(self, out: Path, made: list[Row]) -> tuple[list[Row], Manifest]:
        """The finished log's rows, from those of all the batches, and what it says of itself."""
        grid, evidence = self._network.grid, self._evidence
        _require_reach(made, grid, out)
        demand = evidence.demand(np.random.default_rng(self.seed))
        probed = {"calls": made[-1]["calls"], "covered": evidence.covered(demand)}
        kinds = _kinds(self.tables["agents"], grid.traits)
        return records.log_rows(evidence, demand, made), probed | {"agents": kinds}


def probe_study(
    study: Study,
    out: str | os.PathLike[str],
    calls: int,
    *,
    strategy: Strategy = "uncertain",
    seed: int = 0,
    engine: Given = None,
    run_code: bool = False,
    progress: Progress = unwatched,
) -> Run:
    """Ask the models about the situations that `study` would meet, without running it.

    Args:
        study: Whose questions, agents and networks say what can occur, and how often.
        out: A new or empty folder, or one that holds this same probe.
        calls: The most calls to make. Those that the cache answers count too.
        strategy: Take next what the posterior is least sure of, or any situation at random.
        seed: Decides the simulated runs, the wordings and any sampled replies.
        engine: Answers in place of the study's models, as in `run_study`.
        run_code: Consent to import a function that the study names.
        progress: Is told the number of calls made and the most.

    Returns:
        The folder's content, which `meanfield.read_log` reads as any other log.

    Raises:
        StoppedError: The budget is spent, or a server is out of service. Call again to resume.
    """
    protocol = ProbeProtocol(study, calls, strategy, seed)
    return run(protocol, out, engine, progress, run_code=run_code).read()


def _check(grid: Grid, calls: int, strategy: str, seed: int) -> None:
    require_probeable(grid)
    one_of(strategy, STRATEGIES, "strategy")
    require_whole(2 * max(setup.exchanges for setup in grid.setups), calls=calls)
    require_whole(0, seed=seed)
    at_most(calls, _MOST_CALLS, "Calls of a probe", "Give fewer, or use `meanfield collect`.")


def _require_reach(made: list[Row], grid: Grid, folder: Path) -> None:
    answered = [row for row in made if row["to"] is not None]
    if not answered:
        raise InputError(
            f"No probe was answered, so there is no log. {folder / BATCHES} has each "
            "reply's status. Try another model or prompt, in another folder."
        )
    asked = {row["question"] for row in answered if row["from"] is not None}
    if unasked := len({setup.question.name for setup in grid.setups} - asked):
        notice(
            f"The probes have no transition on {unasked:,} of the study's questions, so forecasts "
            "leave those out. More calls would reach them."
        )


def _kinds(agents: pd.DataFrame, traits: list[str]) -> list[dict[str, object]]:
    """How many of the study's agents are of each kind, which the probes' own mix does not show."""
    return agents.groupby(traits).size().reset_index(name="agents").to_dict("records")
