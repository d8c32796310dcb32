"""What a study of groups says: the models, the tasks and the groups."""

from collections.abc import Mapping, Sequence
from itertools import product, starmap
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from collect.engines.base import Engine, Sample
from collect.engines.settings import EngineSettings
from collect.protocols.groups.designs import GroupGrid, ListedGroup, alone
from collect.protocols.groups.dialogue import Attempt, Exam, GroupDesign
from collect.protocols.groups.graders.base import KINDS, read_task, require_consent
from collect.protocols.groups.prompts import GroupPrompt
from collect.protocols.lengths import Room, placeholder, require_room
from collect.runner import chance
from collect.settings import (
    AbstractSettings,
    Count,
    Seed,
    Several,
    Text,
    Tokens,
    among,
    located,
    require_distinct,
)
from collect.study.base import AbstractStudy
from collect.study.models import Member
from meanfield.data.errors import notice, suggestion
from meanfield.data.runs.groups import DESIGN


class TaskFile(AbstractSettings):
    """A benchmark's file. Where it leaves out `items` or `reply_tokens`, the study's hold."""

    kind: Annotated[str, among(KINDS, "the kind")]
    path: Text
    name: Text
    items: Count | None = None
    seed: Seed = 0
    reply_tokens: Tokens | None = None
    pass_mark: Annotated[float, Field(gt=0, le=1)] = 0.5

    @model_validator(mode="before")
    @classmethod
    def _is_named_for_its_kind(cls, given: Any) -> Any:
        has_kind = isinstance(given, dict) and "kind" in given
        return {"name": given["kind"], **given} if has_kind else given

    @field_validator("name")
    @classmethod
    def _can_head_a_column(cls, name: str) -> str:
        if name.lower() in DESIGN or "/" in name:
            raise ValueError(f'"{name}" cannot name a task in the tables. Choose another name.')
        return name


class GroupStudy(AbstractStudy):
    """One run is made for each item, seed and group."""

    protocol: Literal["groups"] = "groups"
    models: list[Member] = Field(default=[])
    tasks: list[TaskFile] = Field(min_length=1)
    items: Count | None = None
    grid: GroupGrid | None = None
    groups: list[ListedGroup] = Field(default=[])
    alone: bool = True
    luck: Literal["independent", "shared"] = "independent"
    seeds: Several[Seed] = Field(default=[0])
    reply_tokens: Tokens = 512
    cut_off: Literal["unanswered", "graded"] = "unanswered"
    overflow: Literal["stop", "missing"] = "stop"
    prompt: GroupPrompt = GroupPrompt()

    @property
    def engine_keys(self) -> dict[str, str]:
        """The key of each model's engine, by the name that groups know it by."""
        return {member.label: self.source(member).key for member in self.members}

    def designs(self) -> list[GroupDesign]:
        """Each model alone, the grid, and those listed. With none listed, there is a grid."""
        names = list(self.engine_keys)
        grid = self.grid or (None if self.groups else GroupGrid())
        return [
            *map(alone, names if self.alone else ()),
            *(grid.groups(names) if grid else ()),
            *(listed.group() for listed in self.groups),
        ]

    def require_consent(self, run_code: bool) -> None:
        """Refuse a task that is graded by running code, unless `run_code` allows that."""
        for file in self.tasks:
            require_consent(file.kind, located(self.folder, file.path), run_code)

    def exams(self) -> list[Exam]:
        """Read the tasks. Before grading a reply to them, call `require_consent`."""
        exams = []
        for file in self.tasks:
            path, wanted = located(self.folder, file.path), file.items or self.items
            task = read_task(file.kind, path, run_code=True)
            if wanted and wanted > len(task.items):
                notice(f'"items" is {wanted:,}, but {path} has only {len(task.items):,}.')
            exam = Exam(
                file.name,
                task,
                chance.sample(task.items, wanted, chance.named(file.seed)),
                reply_tokens=file.reply_tokens or self.reply_tokens,
                pass_mark=file.pass_mark,
                grades_cut_off=self.cut_off == "graded",
            )
            exams.append(exam)
        return exams

    def require_room(self, attempts: Sequence[Attempt], engines: Mapping[str, Engine]) -> None:
        """Refuse attempts in which a prompt could be too long, unless `overflow` allows that."""
        most_read: dict[str, int] = {}
        for group in {attempt.group for attempt in attempts}:
            for seat, model in enumerate(group.models):
                replies = group.graph.in_degree(seat) + 1 if group.rounds > 1 else 0
                most_read[model] = max(most_read.get(model, 0), replies)
        keys = self.engine_keys

        def room(attempt: Attempt, model: str) -> Room:
            limit, replies = attempt.exam.reply_tokens, most_read[model]
            full = placeholder(limit) if replies else ""
            longest = self.prompt.text(attempt.item.prompt, full, [full] * (replies - 1))
            spare = engines[keys[model]].spare_tokens(Sample(longest, 0, limit))
            return Room(attempt.question, model, spare, f"in an agent that reads {replies} replies")

        each = {attempt.question: attempt for attempt in attempts}.values()
        rooms = starmap(room, product(each, sorted(most_read)))
        require_room(rooms, "item", self.overflow, 'Lower "reply_tokens"')

    @model_validator(mode="before")
    @classmethod
    def _cannot_consent_to_code(cls, given: object) -> object:
        if isinstance(given, dict) and given.keys() & {"run_code", "run-code"}:
            raise ValueError("a study cannot allow code to run. Remove that key: pass --run-code.")
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        self._require_models()
        require_distinct(f'the task "{task.name}"' for task in self.tasks)
        names = list(self.engine_keys)
        for group in self.groups:
            for model in (model for model in group.models if model not in names):
                raise ValueError(
                    f'the group "{group.name}" has the model "{model}", which the study lacks. '
                    f"{suggestion(model, names)}"
                )
        require_distinct(f'the group "{group.name}"' for group in self.designs())
        return self

    def _require_models(self) -> None:
        self.require_models("models")
        require_distinct(f'the name "{member.label}"' for member in self.models)
        if any(member.share is not None or member.answers != "auto" for member in self.models):
            raise ValueError('a model of a group has no "share" or "answers". Leave them out.')
        usual = EngineSettings().reply_tokens
        if any(self.source(member).engine.reply_tokens != usual for member in self.members):
            raise ValueError('all agents have one "reply_tokens". Set it outside the engine.')
