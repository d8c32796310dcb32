"""What a protocol tells the runner: who is asked what and when, and what is logged of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import pandas as pd

from collect.runner.dialogues import Dialogue, Result
from collect.runner.folders import AbstractFolder, Manifest, Rows, RunFolder, StoredParts, Tables
from collect.runner.models import OpenModels
from collect.runner.printouts import Printout
from collect.study.base import AbstractStudy
from collect.study.models import Source
from collect.study.toml_files import Content
from meanfield.data.errors import InputError
from meanfield.data.progress import Progress

StudyT = TypeVar("StudyT", bound=AbstractStudy)
BatchT = TypeVar("BatchT")
Job = TypeVar("Job")

NOTHING_YET = "The pilot holds no runs yet. Finish it with `meanfield collect`."


@dataclass
class AbstractProtocol(ABC, Generic[StudyT, BatchT]):
    """One study, as work for the runner.

    A protocol must give `study_type`, `tables`, `layout`, `batches`, `rows` and `decisions`. Its
    random numbers come from `chance`, so that a batch is the same whenever it is asked.
    """

    study: StudyT
    study_type: ClassVar[type[AbstractStudy]]
    # Why a file of questions cannot take the place of its own. Empty if one can.
    no_questions: ClassVar[str] = "it takes no file of questions. Leave --questions out."
    # Whether a Python function can be one of its agents.
    takes_functions: ClassVar[bool] = False

    # Reading the study file.

    @classmethod
    def parse(cls, content: Content, folder: Path) -> AbstractStudy:
        """The study in a file's content. Its relative paths start at `folder`."""
        return cls.study_type.model_validate(content, context={"folder": folder})

    @classmethod
    def with_questions(cls, content: Content, table: Content) -> Content:
        """The content, asking the file that the [questions] `table` names in place of its own."""
        if cls.no_questions:
            raise InputError(cls.no_questions)
        return content | {"questions": table}

    # What the folder says of the study.

    def folder(self, path: Path) -> AbstractFolder[Any]:
        return RunFolder(path)

    @property
    def sources(self) -> Mapping[str, Source]:
        """The models that it asks, by the keys that its calls name."""
        return self.study.sources

    def settings(self, *, with_defaults: bool = True) -> Content:
        """The study as a manifest stores it. A folder resumes only if this is unchanged."""
        return self.study.model_dump(exclude_defaults=not with_defaults)

    @property
    @abstractmethod
    def tables(self) -> Tables:
        """What is known before anyone is asked: a run folder's `agents` and `edges`."""

    @abstractmethod
    def layout(self) -> Manifest:
        """Its own keys of the manifest, such as `states`, `columns` and `decisions`."""

    # Asking the models.

    def require_consent(self, run_code: bool) -> None:
        """Refuse to go on if `rows` would run what models write, and `run_code` is false."""

    def prepare(self, models: OpenModels) -> None:
        """Choose what depends on the models, and refuse prompts that would not fit them."""

    def screen(self, models: OpenModels) -> None:
        """Try the models briefly before a folder's first batch, and stop if they are no use."""

    @abstractmethod
    def batches(
        self, models: OpenModels, stored: StoredParts, progress: Progress
    ) -> Iterator[BatchT]:
        """Ask what the `stored` parts lack, one part at a time. `in_parts` suits most protocols."""

    @abstractmethod
    def rows(self, batch: BatchT) -> Rows:
        """A batch as the folder stores it. A dry run never calls this."""

    # A dry run, and the command's last words.

    @abstractmethod
    def decisions(self, batch: BatchT) -> Mapping[str, int]:
        """How many of a batch's decisions fall to each engine."""

    @property
    def questions(self) -> int:
        """On how many questions each design is tried."""
        return len(dict(self.study)["questions"])

    def differences(self, pilot: Path) -> pd.DataFrame:
        """A column for each comparison of designs in a folder, by question and seed."""
        raise InputError("This protocol compares no designs, so it has no power to estimate.")

    def printout(self, out: Path) -> Printout:
        """What `meanfield collect` says of the finished folder."""
        return Printout({}, "complete", [], {})


def against_the_first(outcomes: pd.Series) -> pd.DataFrame:
    """`differences`, from outcomes by design, question and seed."""
    if outcomes.empty:
        raise InputError(NOTHING_YET)
    first, *others = outcomes.index.unique(0)
    table = outcomes.astype(float).unstack(0)
    return pd.DataFrame({f"{name} − {first}": table[name] - table[first] for name in others})


def in_parts(
    jobs: Sequence[Job],
    dialogue: Callable[[Job], Dialogue[Result]],
    models: OpenModels,
    stored: StoredParts,
    progress: Progress,
    *,
    size: int,
    exchanges: int,
) -> Iterator[list[tuple[Job, Result]]]:
    """The batches of a protocol whose parts are independent: each job with its dialogue's result.

    Resuming goes by the parts' numbers, so their `size` belongs to the folder's format.
    `exchanges` is about how many the longest dialogue has, and only measures progress.
    """
    parts = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    done = len(stored.numbers)

    def advance(made: float) -> None:
        progress(done + min(made / exchanges, 1), len(parts))

    for number, part in enumerate(parts):
        if number not in stored.numbers:
            yield list(zip(part, models.ask(list(map(dialogue, part)), advance), strict=True))
            done += 1
            progress(done, len(parts))
