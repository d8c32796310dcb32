"""A study of groups, as work for the runner."""

import dataclasses
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, zip_longest
from pathlib import Path

import pandas as pd

from collect.protocols.groups import records
from collect.protocols.groups.dialogue import Attempt, Exam, GroupDesign, GroupRound, talk
from collect.protocols.groups.settings import GroupStudy
from collect.runner.engines import Given
from collect.runner.folders import Manifest, Rows, StoredParts, Tables
from collect.runner.models import OpenModels
from collect.runner.printouts import Printout, if_any, unanswered
from collect.runner.protocol import AbstractProtocol, against_the_first, in_parts
from collect.runner.running import run
from collect.study.sizes import RunSize, require_within_limits
from collect.study.toml_files import Content
from meanfield.data.progress import Progress, unwatched
from meanfield.data.runs import Run, read_run
from meanfield.data.runs.groups import DESIGN, group_scores

Talks = list[tuple[Attempt, list[GroupRound]]]

# A part of the folder holds every group on so many items and seeds.
_ITEMS_IN_A_PART = 5


class GroupsProtocol(AbstractProtocol[GroupStudy, Talks]):
    """A batch is every group's talk on some items. It is graded as it becomes rows."""

    study_type = GroupStudy
    no_questions = "groups take their items from [[tasks]]. Leave --questions out."

    def settings(self, *, with_defaults: bool = True) -> Content:
        """A task is known by its items and not by its path, so its file may move but not change."""
        settings = super().settings(with_defaults=with_defaults)
        for task, exam in zip(settings["tasks"], self._exams, strict=True):
            items = json.dumps(list(map(dataclasses.asdict, exam.items)))
            task["content"] = hashlib.sha256(items.encode()).hexdigest()[:16]
            del task["path"]
        return settings

    @cached_property
    def tables(self) -> Tables:
        return {"agents": records.agents(self._attempts), "edges": records.edges(self._attempts)}

    def layout(self) -> Manifest:
        return records.LAYOUT | {
            "decisions": sum(len(one.group.models) * one.group.rounds for one in self._attempts),
            "groups": list(map(records.design, self._groups)),
            "seeds": self.study.seeds,
        }

    def require_consent(self, run_code: bool) -> None:
        self.study.require_consent(run_code)

    def prepare(self, models: OpenModels) -> None:
        self.study.require_room(self._attempts, models.engines)

    def batches(
        self, models: OpenModels, stored: StoredParts, progress: Progress
    ) -> Iterator[Talks]:
        jobs, size = self._attempts, _ITEMS_IN_A_PART * len(self._groups)
        dialogue = partial(talk, prompt=self.study.prompt, engines=self.study.engine_keys)
        rounds = max(group.rounds for group in self._groups)
        return in_parts(jobs, dialogue, models, stored, progress, size=size, exchanges=rounds)

    def rows(self, batch: Talks) -> Rows:
        return [row for attempt, rounds in batch for row in records.rows(attempt, rounds)]

    def decisions(self, batch: Talks) -> Counter[str]:
        keys = self.study.engine_keys
        return Counter(keys[m] for one, _ in batch for m in one.group.models * one.group.rounds)

    @property
    def questions(self) -> int:
        return sum(len(exam.items) for exam in self._exams)

    def differences(self, pilot: Path) -> pd.DataFrame:
        """In the score, over the items of all tasks."""
        by = ["group", "question", "seed"]
        rows = read_run(pilot, check=False).columns("transitions", [*by, "group_score"]).to_pandas()
        return against_the_first(rows.groupby(by, sort=False)["group_score"].last())

    def printout(self, out: Path) -> Printout:
        wanted = ["run", "status", "cut_off"]
        rows = read_run(out, check=False).columns("transitions", wanted).to_pandas()
        scores = group_scores(out).set_index("group").drop(columns=list(DESIGN[1:]))
        runs = rows["run"].nunique()
        missing, cut_off = unanswered(rows["status"]), int(rows["cut_off"].sum())
        size = f"{len(scores):,} groups, {runs:,} runs, {len(rows):,} replies"
        lines = if_any("With no answer", missing)
        lines += [f'{cut_off:,} of the replies reached "reply_tokens".'] * bool(cut_off)
        data = {"runs": runs, "decisions": len(rows), "scores": scores, "missing": missing}
        return Printout(
            data | {"cut_off": cut_off}, size, lines, {"Mean score of each group:": scores}
        )

    @cached_property
    def _exams(self) -> list[Exam]:
        return self.study.exams()

    @cached_property
    def _groups(self) -> list[GroupDesign]:
        return self.study.designs()

    @cached_property
    def _attempts(self) -> list[Attempt]:
        """The tasks take turns, so that an unfinished folder compares all groups on them all."""
        turns = zip_longest(*([(exam, item) for item in exam.items] for exam in self._exams))
        asked, seeds = list(filter(None, chain(*turns))), self.study.seeds
        runs = len(asked) * len(seeds)
        sizes = [RunSize(runs, len(g.graph), g.graph.size(), g.rounds) for g in self._groups]
        require_within_limits(sizes)
        return [
            Attempt(group, exam, item, seed, self.study.luck == "shared")
            for seed in seeds
            for exam, item in asked
            for group in self._groups
        ]


PROTOCOL = GroupsProtocol


def run_groups(
    study: GroupStudy,
    out: str | os.PathLike[str],
    *,
    run_code: bool = False,
    engine: Given = None,
    progress: Progress = unwatched,
) -> Run:
    """Put to every group the items that the folder `out` lacks, and grade every reply.

    Args:
        study: A study with protocol = "groups", as `read_study` gives it.
        out: A new or empty folder, or one that holds this same study.
        run_code: Consent to run code that models write, with your rights and in no security
            sandbox. Without it, a study that would is refused.
        engine: Answers in place of the study's models, as in `run_study`.
        progress: Is told how many of the folder's parts are done, and of how many.

    Returns:
        The folder's content. `meanfield.group_scores` reads its groups' scores.
    """
    return run(GroupsProtocol(study), out, engine, progress, run_code=run_code).read()
