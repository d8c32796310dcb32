"""What a study says: the model, the questions, the network, and the runs to make."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator

from collect.studies.graphs import Graph, PowerLaw
from collect.tasks.contexts import ContextMix, Share
from collect.tasks.prompts import Prompt
from collect.tasks.questions import Question, Text
from collect.tasks.settings import Settings
from meanfield.data.clocks import Clock

Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Study(Settings):
    """One run is made for each question, value of u and seed."""

    model: Text
    revision: Text | None = None
    clock: Clock = "rounds"
    rounds: Annotated[int, Field(ge=1)] = 10
    u: list[Share] = Field(default=[1.0], min_length=1)
    seeds: list[Seed] = Field(default=[0], min_length=1)
    graph: Graph = PowerLaw(family="power-law")
    contexts: ContextMix = ContextMix(supporting=0.35, misleading=0.325, irrelevant=0.325)
    prompt: Prompt = Prompt()
    questions: Annotated[list[Question], Field(min_length=1)]

    _folder: Path = PrivateAttr(default=Path())

    def model_post_init(self, context: Any) -> None:
        if context is not None:
            self._folder = context["folder"]

    @property
    def folder(self) -> Path:
        """Where the study's relative paths start."""
        return self._folder

    @field_validator("u", "seeds", "questions")
    @classmethod
    def _has_no_repeats(cls, values: list[Any], info: ValidationInfo) -> list[Any]:
        seen = set()
        for value in values:
            name = f'the name "{value.name}"' if info.field_name == "questions" else value
            if name in seen:
                raise ValueError(f"{name} is given twice. Give each once.")
            seen.add(name)
        return values
