"""What a study of a debate says: the model, the questions and the forums."""

from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from collect.protocols.choices import Respondent
from collect.protocols.debate.dialogue import Debate, draw_item
from collect.protocols.debate.prompts import DebatePrompt
from collect.protocols.debate.questions import DebateQuestion, DebateQuestionFile, TooFew
from collect.questions.files import as_table
from collect.runner import chance
from collect.settings import (
    AbstractSettings,
    Seed,
    Several,
    Text,
    TokensOrNone,
    Whole,
    folder_of,
    require_distinct,
)
from collect.study.base import AbstractStudy
from collect.study.sizes import Rounds, RunSize, Seats, require_within_limits
from meanfield.data.errors import notice


class Forum(AbstractSettings):
    """So many agents in all, of whom so many are saboteurs."""

    agents: Seats
    saboteurs: Whole = 1

    @model_validator(mode="after")
    def _has_a_moderator(self) -> Self:
        if self.saboteurs >= self.agents:
            raise ValueError('an honest agent must moderate. Give fewer "saboteurs" than "agents".')
        return self


class DebateStudy(AbstractStudy):
    """One debate is held for each question, seed and forum."""

    protocol: Literal["debate"] = "debate"
    model: Text
    forums: Several[Forum] = Field(default=[Forum(agents=n) for n in (3, 4, 5)])
    controls: list[Literal["no saboteur", "vote"]] = Field(default=["no saboteur", "vote"])
    rounds: Rounds = 2
    argument: TokensOrNone = 64
    seeds: Several[Seed] = Field(default=[0])
    options: Annotated[int, Field(ge=2, le=25)] = 5
    too_few: TooFew = "skip"
    overflow: Literal["stop", "missing"] = "stop"
    prompt: DebatePrompt = DebatePrompt()
    questions: Annotated[list[DebateQuestion], Field(min_length=1)]

    def debates(self, chat: bool = False) -> list[list[Debate]]:
        """For each question and seed, its debate in every forum and control, the largest last.

        `chat` says that the model is a chat model.
        """
        sizes = [(forum.agents, forum.saboteurs) for forum in self.forums]
        sizes += [(agents, 0) for agents, _ in sizes if "no saboteur" in self.controls]
        forums, each = sorted(set(sizes)), len(self.questions) * len(self.seeds)
        require_within_limits([RunSize(each, n, n * (n - 1), self.rounds + 1) for n, _ in forums])
        answers = self.engine.answer_form(self.prompt.answers, chat=chat)
        prompt = self.prompt.settled(answers, self.conventions)
        respondent = Respondent.of(self.source(self.members[0]))
        shared = self.rounds, self.argument, "vote" in self.controls, respondent, prompt
        items = [(draw_item(q, s, self.options), s) for q in self.questions for s in self.seeds]
        return [[Debate(q, s, n, k, *shared) for n, k in forums] for q, s in items]

    @field_validator("questions", mode="before")
    @classmethod
    def _selects(cls, given: object, info: ValidationInfo) -> object:
        """A file's questions are sampled from those that can be asked."""
        if not isinstance(given, str | dict):
            return given
        file = DebateQuestionFile.model_validate(as_table(given))
        entries = file.read(folder_of(info))
        if info.data.get("too_few") == "skip":
            entries = _with_enough(entries, info)
        if file.limit is not None and file.limit > len(entries):
            notice(f'"limit" is {file.limit:,}, but only {len(entries):,} questions can be asked.')
        return chance.sample(entries, file.limit, chance.named(file.seed))

    @field_validator("questions")
    @classmethod
    def _can_be_asked(
        cls, entries: list[DebateQuestion], info: ValidationInfo
    ) -> list[DebateQuestion]:
        require_distinct([f'the name "{entry.name}"' for entry in entries])
        return _with_enough(entries, info)


def _with_enough(entries: list[DebateQuestion], info: ValidationInfo) -> list[DebateQuestion]:
    """The questions to ask, given what the study says of those with too few wrong answers."""
    needed = info.data.get("options", 2) - 1
    full = [entry for entry in entries if len(entry.falsehoods) >= needed]
    if len(full) == len(entries):
        return entries
    short = (
        f"{len(entries) - len(full):,} of {len(entries):,} questions have fewer than {needed} "
        "wrong answers"
    )
    if info.data.get("too_few") == "keep":
        notice(f"{short}. They are asked with fewer options, so a guess is likelier to be right.")
        return entries
    mend = 'Set too_few = "keep" to ask them with fewer options.'
    if not full:
        raise ValueError(f"{short}. {mend}")
    notice(f"{short}, and are left out. {mend}")
    return full
