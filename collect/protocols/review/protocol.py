"""A study of a review, as work for the runner."""

import os
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from collect.engines.base import Request, Sample
from collect.protocols.review import prompts
from collect.protocols.review.agents import Agents
from collect.protocols.review.folder import ReviewFolder
from collect.protocols.review.planting import planted
from collect.protocols.review.prompts import Trial
from collect.protocols.review.settings import ReviewStudy
from collect.protocols.review.stages import repeat
from collect.runner.dialogues import Dialogue
from collect.runner.engines import Given
from collect.runner.folders import Manifest, Rows, StoredParts, Tables
from collect.runner.models import OpenModels
from collect.runner.printouts import Printout, if_any
from collect.runner.protocol import NOTHING_YET, AbstractProtocol, against_the_first, in_parts
from collect.runner.running import run
from meanfield.data.errors import InputError
from meanfield.data.progress import Progress, unwatched
from meanfield.data.reviews.folder import Reviews, read_reviews
from meanfield.data.reviews.records import Repeat

Repeats = list[tuple[int, Repeat]]


class ReviewProtocol(AbstractProtocol[ReviewStudy, Repeats]):
    """A batch is one seed: an extraction, and its review under every design."""

    study_type = ReviewStudy
    no_questions = 'a review has no questions. Leave --questions out, and set "documents".'

    def folder(self, path: Path) -> ReviewFolder:
        return ReviewFolder(path)

    @property
    def tables(self) -> Tables:
        return {}

    def layout(self) -> Manifest:
        pieces = {trial.name: _coverage(trial) for trial in self._trials}
        return {"fields": self.study.fields, "pieces": pieces}

    def prepare(self, models: OpenModels) -> None:
        """Refuse a piece that does not fit the model beside a claim and an alert."""
        study, agents = self.study, self._agents(models, seed=0)
        engine = models.engines[agents.engine]
        for trial in self._trials:
            for asked in _longest(trial, agents):
                if (spare := engine.spare_tokens(asked)) < 0:
                    raise InputError(
                        f'A piece of "{trial.name}" is {-spare:,} tokens too long for the model '
                        f'"{study.model}". Lower "piece_characters" from {study.piece_characters}.'
                    )

    def batches(
        self, models: OpenModels, stored: StoredParts, progress: Progress
    ) -> Iterator[Repeats]:
        study, (engine,) = self.study, models.engines.values()
        length = cache(engine.count_tokens)

        def tokens(text: str) -> int:
            """Less what the model puts round any prompt, such as a chat template."""
            return length(text) - length("")

        def once(seed: int) -> Dialogue[Repeat]:
            agents = self._agents(models, seed)
            start = None
            if study.planted is not None and study.truth:
                start = planted(self._trials, study.truth, study.planted, seed)
            return repeat(self._trials, agents, study.designs, study.rules, tokens, start)

        def dialogue(seed: int) -> Dialogue[Repeat]:
            made = yield from once(seed)
            # Failures may be the start of an outage, which then stops the run. The rest is cached.
            if any(exchange.status == "failed" for exchange in made.exchanges):
                made = yield from once(seed)
            return made

        exchanges = max(2 * len(self._trials) + 1, 8)  # in a broadcast, or in a hierarchy
        return in_parts(
            study.seeds, dialogue, models, stored, progress, size=1, exchanges=exchanges
        )

    def rows(self, batch: Repeats) -> Rows:
        return [made for _, made in batch]

    def decisions(self, batch: Repeats) -> Mapping[str, int]:
        return dict.fromkeys(self.sources, sum(len(made.exchanges) for _, made in batch))

    @property
    def questions(self) -> int:
        """Its documents are fixed, so only seeds vary."""
        return 1

    def differences(self, pilot: Path) -> pd.DataFrame:
        """In the share of fields that end wrong or blank."""
        from meanfield.analyses.review.measures import review_measures

        if not (found := read_reviews(pilot)).plan.truth:
            raise InputError(f'The pilot {pilot} has no "truth", so its errors are unknown.')
        if not found.repeats:
            raise InputError(NOTHING_YET)
        table = review_measures(found).assign(question=0).set_index(["design", "question", "seed"])
        fields = sum(map(len, found.plan.truth.values()))
        return against_the_first(table["wrong_after"] / fields)

    def printout(self, out: Path) -> Printout:
        from meanfield.analyses.review.measures import MEASURES, left_out_in_words, review_measures

        found = read_reviews(out)
        by_seed = review_measures(found)
        means = by_seed.groupby("design", sort=False)[[*MEASURES]].mean()
        counts = {key: len(getattr(self.study, key)) for key in ("documents", "designs", "seeds")}
        said = (f"{n} {what.removesuffix('s' * (n == 1))}" for what, n in counts.items())
        lines = [left_out_in_words(by_seed), *if_any("Missing", found.missing)]
        data = {**counts, "missing": dict(found.missing), "measures": means}
        tables = {"Means over seeds:": means.dropna(axis=1, how="all")}
        return Printout(data, ", ".join(said), lines, tables)

    @cached_property
    def _trials(self) -> list[Trial]:
        return self.study.trials()

    def _agents(self, models: OpenModels, seed: int) -> Agents:
        study, (key,) = self.study, models.sources
        written = study.written(models.is_chat(key))
        mends = study.conventions.mend_records
        return Agents(study.model, key, seed, written, study.engine.reply_tokens, mends)


PROTOCOL = ReviewProtocol


def run_review(
    study: ReviewStudy,
    out: str | os.PathLike[str],
    *,
    engine: Given = None,
    progress: Progress = unwatched,
) -> Reviews:
    """Run each seed of `study` that the folder `out` does not hold yet.

    Args:
        study: A study with protocol = "review", as `read_study` gives it.
        out: A new or empty folder, or one that holds this same study.
        engine: Answers in place of the study's models, as in `run_study`.
        progress: Is told how many seeds are done, and of how many.

    Returns:
        The folder's content: the records and messages of every seed and design.
    """
    return run(ReviewProtocol(study), out, engine, progress).read()


def _longest(trial: Trial, agents: Agents) -> Iterator[Request | Sample]:
    for item in trial.items.values():
        for _, text, options in item.passages:
            notes = [prompts.claim(options[-1].value), prompts.alert(options[-1].value)]
            prompt = prompts.prompt(item.question, text, notes, written=agents.written)
            yield agents.asked(prompt, options)


def _coverage(trial: Trial) -> dict[str, int]:
    read = {passage.place for item in trial.items.values() for passage in item.passages}
    return {"pieces": trial.pieces, "read": len(read)}
