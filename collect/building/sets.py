"""A question set: attempts are made, a batch at a time, until there are enough."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from collect.building.asking import FAILED, Crew, RejectedError, require
from collect.building.excerpts import FEWEST_WORDS
from collect.building.framing import framed
from collect.building.recipes import ATTEMPTS_PER_QUESTION, Lead, Recipe
from collect.building.retelling import retold
from collect.building.words import folded
from collect.questions.question import Question
from collect.runner.dialogues import Dialogue
from collect.runner.models import OpenModels
from collect.settings import AbstractSettings, Count, Whole
from meanfield.data.errors import notice
from meanfield.data.progress import Progress

_ATTEMPTS_PER_LEAD = 3
_EXCHANGES = 20  # about as many as one attempt takes


class Order(AbstractSettings):
    """What to build.

    Args:
        recipe: "books", "revisions", "events" or "framings".
        questions: How many. By default 5 for a book, and 1 for an article or a change.
        words: The most words in a passage.
        tries: The most replies to draw for any one text.
        framings: Whether to word each question in eight ways.
        complete: Whether to drop a question that lacks a framing or a retelling.
        seed: One seed gives one set.
    """

    recipe: Recipe
    questions: Count | None = None
    words: Annotated[int, Field(ge=FEWEST_WORDS)] = 80
    tries: Count = 8
    framings: bool = True
    complete: bool = False
    seed: Whole = 0


class Made(NamedTuple):
    """A question, why it lacks any framing or retelling, and how many framings a rule made."""

    question: Question
    missing: dict[str, str]
    by_rule: int


@dataclass
class QuestionSet:
    """The questions that passed, and counts of what did not.

    Attributes:
        dropped: Attempts at a question, by the reason for which each failed.
        missing: What the questions lack, by the framing or the style, and the reason.
        by_rule: How many framings were made by rule, since the writer's all failed.
    """

    wanted: int
    questions: list[Question] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    missing: Counter[tuple[str, str]] = field(default_factory=Counter)
    by_rule: int = 0

    @property
    def attempts(self) -> int:
        return len(self.questions) + self.dropped.total()


def assemble(
    order: Order,
    leads: Sequence[Lead],
    wanted: int,
    attempt: Callable[[Lead, int], Dialogue[Made | str]],
    models: OpenModels,
    progress: Progress,
) -> QuestionSet:
    """Try the leads in turn. A batch is only as large as the need, so nothing is made to spare."""
    built, is_new = QuestionSet(wanted), order.recipe != "framings"
    each = _ATTEMPTS_PER_LEAD if is_new else 1
    most = min(ATTEMPTS_PER_QUESTION * wanted, each * len(leads))
    waiting, asked = [(lead, 0) for lead in leads], set[tuple[str, ...]]()
    done = shown = 0.0

    def advance(exchanges: float) -> None:
        """A batch's length and yield are unknown, so it counts for up to half of what is left."""
        nonlocal shown
        shown = max(shown, done + (1 - done) * exchanges / (exchanges + _EXCHANGES) / 2)
        progress(shown, 1)

    while batch := waiting[: min(wanted - len(built.questions), most - built.attempts)]:
        del waiting[: len(batch)]
        attempts = [attempt(lead, number) for lead, number in batch]
        for (lead, number), made in zip(batch, models.ask(attempts, advance), strict=True):
            if is_new and isinstance(made, Made) and _gist(made.question) in asked:
                made = "the question was made before"
            if isinstance(made, str):
                built.dropped[made] += 1
                if number + 1 < each:
                    waiting.append((lead, number + 1))
                continue
            asked.add(_gist(made.question))
            name = f"q{len(built.questions) + 1}" if is_new else made.question.name
            built.questions.append(made.question.model_copy(update={"name": name}))
            built.missing.update(made.missing.items())
            built.by_rule += made.by_rule
        done = max(len(built.questions) / wanted, built.attempts / most)
    progress(1, 1)
    if built.dropped[FAILED] or any(reason == FAILED for _, reason in built.missing):
        notice("Some calls failed, so the same build may give another set once they succeed.")
    return built


def attempted(
    order: Order, crew: Crew, models: Mapping[str, Any], lead: Lead, number: int
) -> Dialogue[Made | str]:
    """A question, which records what `models` says of the crew, or the reason for dropping it."""
    crew, missing = crew._replace(attempt=number), dict[str, str]()
    record, made_by = {**models, "seed": order.seed}, dict[str, str]()
    try:
        question = yield from lead.draft(crew)
        if order.recipe == "events":
            question, missing = yield from retold(question, crew)
            _require_whole(order, missing, "a retelling")
        provenance: dict[str, Any] = question.provenance or {"source": lead.source}
        if order.recipe != "framings":
            origin = {"labels": "model-labelled", "recipe": order.recipe, "source": lead.source}
            provenance = origin | record | provenance
        if order.framings:
            question, lacking, made_by = yield from framed(question, crew)
            _require_whole(order, lacking, "a framing")
            missing |= lacking
            if made_by:  # a question may have been given framings before, by other models
                added = {"labels": "model-labelled", **record, "by": made_by}
                earlier = provenance.get("framings", [])
                earlier = earlier if isinstance(earlier, list) else [earlier]
                provenance = provenance | {"framings": [*earlier, added]}
    except RejectedError as error:
        return str(error)
    by_rule = list(made_by.values()).count("rule")
    return Made(question.model_copy(update={"provenance": provenance}), missing, by_rule)


def _require_whole(order: Order, missing: Mapping[str, str], what: str) -> None:
    reason = FAILED if FAILED in missing.values() else f"{what} is missing"
    require(not (order.complete and missing), reason)


def _gist(question: Question) -> tuple[str, ...]:
    return tuple(folded(question.question))
