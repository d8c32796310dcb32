"""A study of a network, as work for the runner."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa

from collect.protocols.choices import MISSING
from collect.protocols.network import records
from collect.protocols.network.batches import Taken, batches, catch_up
from collect.protocols.network.dialogue import Conversation
from collect.protocols.network.grid import Grid
from collect.protocols.network.lengths import capacities
from collect.protocols.network.own_questions import with_questions
from collect.protocols.network.screening import is_checked, require_signal, screen
from collect.protocols.network.settings import Study
from collect.protocols.network.summary import differences, printout
from collect.protocols.network.variants import stored_settings, variants
from collect.runner.engines import Given
from collect.runner.folders import Manifest, StoredParts, Tables
from collect.runner.models import OpenModels, open_models
from collect.runner.protocol import AbstractProtocol
from collect.study.models import Source
from collect.study.toml_files import Content
from meanfield.data.progress import Progress


class NetworkProtocol(AbstractProtocol[Study, Taken]):
    """A batch is one round of all the runs, or one group of independent updates from each."""

    study_type = Study
    takes_functions = True
    with_questions = staticmethod(with_questions)
    differences = staticmethod(differences)
    printout = staticmethod(printout)

    @classmethod
    def parse(cls, content: Content, folder: Path) -> Study:
        own = {key: value for key, value in content.items() if key != "protocol"}
        study = Study.model_validate(own, context={"folder": folder})
        variants(study)  # A fault in an arm or in the grid is the file's too.
        return study

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.study)

    @property
    def questions(self) -> int:
        return min(len(variant.study.questions) for variant in self.grid.variants)

    @property
    def sources(self) -> Mapping[str, Source]:
        return self.grid.sources

    def settings(self, *, with_defaults: bool = True) -> Content:
        if with_defaults:
            return stored_settings(self.study, self.grid.variants)
        return super().settings(with_defaults=False)

    @cached_property
    def tables(self) -> Tables:
        return {"agents": self.grid.agents(), "edges": self.grid.edges()}

    def layout(self) -> Manifest:
        return records.layout(self.grid, self.tables["agents"])

    def prepare(self, models: OpenModels) -> None:
        self.grid.settle(models)
        self.capacities = capacities(self.grid.setups, models.engines)

    def screen(self, models: OpenModels) -> None:
        if is_checked(self.grid):
            require_signal(screen(self.grid.setups, models), models.sources)

    def batches(
        self, models: OpenModels, stored: StoredParts, progress: Progress
    ) -> Iterator[Taken]:
        conversations = list(map(Conversation, self.grid.setups, self.capacities))
        catch_up(conversations, stored)
        return batches(conversations, models, progress)

    def rows(self, batch: Taken) -> pa.Table:
        tables = [records.rows(setup, made) for setup, made in batch]
        return pa.concat_tables(tables, promote_options="default").combine_chunks()

    def decisions(self, batch: Taken) -> Counter[str]:
        counts: Counter[str] = Counter()
        for setup, made in batch:
            free = made.turns.agent[setup.stubborn[made.turns.agent] == MISSING]
            for place, count in Counter(setup.respondent[free].tolist()).items():
                counts[setup.respondents[place].engine] += count
        return counts


PROTOCOL = NetworkProtocol


def check_study(study: Study, *, engine: Given = None, run_code: bool = False) -> pd.DataFrame:
    """Only the checks that come before a long run: that prompts fit, and that the models respond.

    The calls go to the reply cache, for the run to use.

    Args:
        study: A study of a network.
        engine: Answers in place of the study's models, as in `run_study`.
        run_code: Consent to import a function that the study names.

    Returns:
        A row for each model and way of asking it. `right` is the probability of the truth given
        the supporting passage, or the best unlabelled one. `moved` is how much likelier an answer
        is when the neighbours give it than when they give another. `answered` is the share of
        replies that were not missing.
    """
    protocol = NetworkProtocol(study)
    with open_models(
        protocol.sources,
        engine,
        study.budget,
        study.max_missing,
        takes_functions=True,
        run_code=run_code,
    ) as models:
        protocol.prepare(models)
        return screen(protocol.grid.setups, replace(models, watch=None))
