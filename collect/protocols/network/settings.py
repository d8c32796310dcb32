"""What a study says: the models, the questions, the network, and the runs to make."""

import math
from collections.abc import Iterable
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from collect.protocols.network.controls import MOST, Control, ControlValue, check_values, numbers
from collect.protocols.network.dialogue import Overflow
from collect.protocols.network.graphs import Graph, PowerLaw
from collect.protocols.network.placement import RANDOM, AtRandom, PlacementSettings
from collect.protocols.network.prompts import Prompt
from collect.questions.files import QuestionFile, as_table
from collect.questions.question import ContextMix, Question
from collect.questions.templates import slots
from collect.settings import (
    Seed,
    Several,
    Share,
    TokensOrNone,
    Whole,
    folder_of,
    require_distinct,
    up_to,
)
from collect.study.arms import OF_THE_WHOLE_STUDY, checked
from collect.study.base import AbstractStudy
from collect.study.dotted import flattened, with_values
from collect.study.models import Member
from collect.study.sizes import MOST_POINTS, SPLIT, Rounds
from collect.study.toml_files import Content
from meanfield.data.clocks import ClockName
from meanfield.data.errors import at_most, listing, suggestion
from meanfield.data.tables.cells import label


class Study(AbstractStudy):
    """One run is made for each question, value of u, seed, arm and point of the grid."""

    models: list[Member] = Field(default=[])
    clock: ClockName = "rounds"
    rounds: Rounds = 10
    control: Control = "passage"
    u: Several[ControlValue] = Field(default=[1.0])
    seeds: Several[Seed] = Field(default=[0])
    graph: Graph = PowerLaw(family="power-law")
    contexts: ContextMix = ContextMix(supporting=0.35, misleading=0.325, irrelevant=0.325)
    placement: PlacementSettings = PlacementSettings()
    stubborn: dict[str, Share] = Field(default={})
    at_random: AtRandom | None = None
    prompt: Prompt = Prompt()
    rationale: TokensOrNone = 0
    deliberation: Annotated[Whole, up_to(MOST["deliberation"], "Steps")] = 0
    overflow: Overflow = "stop"
    questions: Annotated[list[Question], Field(min_length=1)]
    grid: dict[str, list[JsonValue]] = Field(default={})
    arms: list[dict[str, JsonValue]] = Field(default=[])
    check: bool | None = None

    @property
    def members(self) -> list[Member]:
        """The network's models, each with its share, its engine and any form of answer."""
        given = super().members
        shares = [member.share for member in given if member.share is not None]
        rest = max(1 - sum(shares), 0) / max(len(given) - len(shares), 1)
        members = []
        for member in given:
            answers = self.prompt.answers if member.answers == "auto" else member.answers
            share = rest if member.share is None else member.share
            settled = {"share": share, "answers": answers}
            members.append(member.model_copy(update=settled))
        return members

    @property
    def runs(self) -> int:
        """At one point of the grid, in one arm."""
        return len(self.questions) * len(self.u) * len(self.seeds)

    def level(self, control: str, u: float) -> float:
        """The part of the passage, the tokens of rationale or the steps of deliberation at u."""
        fixed = {"passage": 1, "rationale": self.rationale, "deliberation": self.deliberation}
        return u if control == self.control else fixed[control]

    @model_validator(mode="before")
    @classmethod
    def _expands(cls, given: object) -> object:
        if isinstance(given, dict) and isinstance(given.get("arms"), list):
            grid = flattened(given["grid"]) if isinstance(given.get("grid"), dict) else {}
            at_most(len(given["arms"]), MOST_POINTS, "Arms", SPLIT)
            given = given | {"arms": checked(given["arms"], grid, given.get("questions"))}
        return cls._begins_at_the_grids_first_point(given)

    @classmethod
    def _begins_at_the_grids_first_point(cls, given: object) -> object:
        """So a key that the grid gives need not be given again."""
        if not isinstance(given, dict) or not isinstance(given.get("grid"), dict):
            return given
        grid = flattened(given["grid"])
        for key, values in grid.items():
            if key.split(".")[0] in _NOT_IN_A_GRID:
                raise ValueError(f'"{key}" cannot be in the grid. Set it outside [grid].')
            if not isinstance(values, list) or not values:
                raise ValueError(f'"{key}" in the grid should be a list of the values to try.')
        arms = len(given["arms"]) if isinstance(given.get("arms"), list) else 1
        points = math.prod(map(float, map(len, grid.values()))) * max(arms, 1)
        at_most(points, MOST_POINTS, "Points of the grid, over all arms", SPLIT)
        for key, values in grid.items():
            if twice := [value for i, value in enumerate(values) if values.index(value) < i]:
                raise ValueError(
                    f'in the grid, "{key}" = {twice[0]!r} is given twice. Give each once.'
                )
        grid = _with_whole_files(grid, given.get("questions", {}))
        usual = {"graph": {"family": "power-law"}}
        return with_values(usual | given, {key: values[0] for key, values in grid.items()}) | {
            "grid": grid
        }

    @field_validator("questions", mode="before")
    @classmethod
    def _reads_a_file(cls, given: object, info: ValidationInfo) -> object:
        if not isinstance(given, str | dict):
            return given
        return QuestionFile.model_validate(as_table(given)).read(folder_of(info))

    @field_validator("questions", "models")
    @classmethod
    def _has_no_repeats(cls, values: list[Any]) -> list[Any]:
        require_distinct(f'the name "{label(value.name or value.model)}"' for value in values)
        return values

    @field_validator("u")
    @classmethod
    def _suits_the_control(cls, values: list[Any], info: ValidationInfo) -> list[Any]:
        check_values(info.data.get("control", "passage"), values)
        return values

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        """With arms, a study need be whole only once each arm has added its keys."""
        if not self.arms:
            _has_models(self)
            _has_one_control(self)
            _has_its_passages(self)
            _has_a_whole_template(self)
            _has_room_for_the_stubborn(self)
        return self


_NOT_IN_A_GRID = ("u", "seeds", *OF_THE_WHOLE_STUDY)


def _with_whole_files(grid: Content, questions: object) -> Content:
    """The grid with keys such as "questions.limit" made into a list of whole [questions] tables.

    A study holds the questions that it read, and no longer the table that named their file.
    """
    of_a_file = [["questions", field] for field in QuestionFile.model_fields]
    keys = [key for key in grid if key.split(".")[:2] in of_a_file]
    if not keys:
        return grid
    tables = []
    for file, *values in product(grid.get("questions", [questions]), *(grid[k] for k in keys)):
        whole = {"questions": as_table(file)}
        tables.append(with_values(whole, dict(zip(keys, values, strict=True)))["questions"])
    return {key: grid[key] for key in grid if key not in keys} | {"questions": tables}


def _has_models(study: Study) -> None:
    study.require_models()
    members = study.members
    if not math.isclose(total := sum(m.share or 0 for m in members), 1, abs_tol=1e-6):
        raise ValueError(f"the models' shares sum to {total:.7g}. Make them sum to 1.")
    _require_placeable("model", study.placement.model, [member.label for member in members])


def _has_one_control(study: Study) -> None:
    if study.control != "passage" and getattr(study, study.control):
        raise ValueError(f'"{study.control}" is the control, so u sets it. Leave the key out.')
    if study.control != "passage" and "u" not in study.model_fields_set:
        raise ValueError(f'"u" is missing. Give the values of "{study.control}" to try.')
    for values in study.u:
        if isinstance(values, list) and len(values) != study.rounds:
            raise ValueError(
                f'a list within "u" has {len(values)} values, and there are {study.rounds} '
                "rounds. Give one for each round."
            )
    if study.level("rationale", max(numbers(study.u))) and study.prompt.neighbours == "tally":
        raise ValueError('a tally carries no rationale. Set "neighbours" to "shuffled".')
    cuts = any(q.supporting or q.passages or q.retellings for q in study.questions)
    if study.control == "passage" and set(numbers(study.u)) != {1} and not cuts:
        raise ValueError('u is a part of a passage, and there is none. Leave "u" out.')


def _has_its_passages(study: Study) -> None:
    for question in study.questions:
        question.worded(study.prompt.framing)
        shares = question.contexts(study.contexts)
        _require_placeable("context", study.placement.context, shares)
        for context in ("supporting", "misleading", "incomplete"):
            if shares.get(context) and not getattr(question, context):
                raise ValueError(
                    f'the question "{question.name}" has no {context} passage. Give it one, '
                    "or leave that share out of [contexts]."
                )
    is_mixed = study.contexts != type(study).model_fields["contexts"].default
    if is_mixed and not any(question.is_labelled for question in study.questions):
        raise ValueError("no question has labelled passages. Leave [contexts] out.")


def _has_a_whole_template(study: Study) -> None:
    """The log would say that agents saw what a template leaves out."""
    forms = [(one.engine or study.engine).answer_form(one.answers) for one in study.members]
    needed = {
        "question": True,
        "neighbours": True,
        "passage": any(q.is_labelled or q.passages for q in study.questions),
        "options": "letters" in forms,
        "thoughts": study.level("deliberation", max(numbers(study.u))),
    }
    has = slots(study.prompt.template) if study.prompt.template else needed
    if lacking := [f"{{{slot}}}" for slot in needed if needed[slot] and slot not in has]:
        raise ValueError(f"the template lacks {listing(lacking)}. Add each where it belongs.")


def _has_room_for_the_stubborn(study: Study) -> None:
    states = study.questions[0].states
    for state in study.stubborn:
        if state not in states:
            raise ValueError(f'[stubborn] names the state "{state}". {suggestion(state, states)}')
    if (total := sum(study.stubborn.values())) > 1 + 1e-6:
        raise ValueError(f"the shares of [stubborn] sum to {total:.7g}. Make that 1 or less.")


def _require_placeable(what: str, name: str, names: Iterable[str]) -> None:
    if name not in (choices := [RANDOM, *names]):
        raise ValueError(f'[placement] names the {what} "{name}". {suggestion(name, choices)}')
