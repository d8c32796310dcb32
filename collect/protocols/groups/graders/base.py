"""What a graded task offers, how one is read, and which reply speaks for a group."""

import hashlib
import importlib
import importlib.util
import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from collect.settings import expanded, not_installed
from meanfield.data.errors import InputError, one_of

# Each kind's module, its class, and the libraries of the extra `groups` that it needs.
KINDS = {
    "mmlu-pro": ("choices", "Choices", ()),
    "math": ("maths", "MathsTask", ()),
    "chess": ("chess", "Chess", ()),
    "humaneval": ("functions", "Functions", ("sacrebleu",)),
    "commongen": ("concepts", "Concepts", ("lemminflect", "sacrebleu")),
}


@dataclass(frozen=True)
class Item:
    """One problem. Each kind adds what it grades against, so `dataclasses.asdict` gives it all.

    Attributes:
        name: Unique within its task.
        prompt: The whole zero-shot prompt, with the instruction on how to give the answer.
    """

    name: str
    prompt: str


ItemT = TypeVar("ItemT", bound=Item)


class Task(ABC, Generic[ItemT]):
    """A benchmark's items, and its grader.

    Attributes:
        items: In the file's order.
        is_open: Whether answers are texts that seldom coincide, so that no vote can be taken.
        runs_code: Whether `grade` runs the answer.
    """

    is_open: ClassVar[bool] = False
    runs_code: ClassVar[bool] = False

    def __init__(self, items: Sequence[ItemT]) -> None:
        self.items = tuple(items)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.items)} items)"

    @classmethod
    @abstractmethod
    def read(cls, path: Path) -> Self:
        """The items in a file, as the benchmark's publisher lays them out."""

    @abstractmethod
    def extract(self, item: ItemT, reply: str) -> str | None:
        """The answer in a free-text reply, or None if it clearly gives none. Runs no code."""

    def grade(self, item: ItemT, answer: str | None) -> float:
        """The score, from 0 to 1, of an answer from `extract`. No answer scores 0."""
        return 0.0 if answer is None else float(self._score(item, answer))

    def same(self, first: str, second: str) -> bool:
        """Whether two answers from `extract` are votes for the same thing."""
        return first == second

    @abstractmethod
    def _score(self, item: ItemT, answer: str) -> float: ...


def read_task(kind: str, path: str | os.PathLike[str], *, run_code: bool = False) -> Task[Any]:
    """Read a benchmark's file, or a file of one's own in its layout.

    Args:
        kind: "mmlu-pro", "math", "chess", "humaneval" or "commongen".
        path: The file, or for "math" also a folder.
        run_code: Consent to run what models write, without which "humaneval" is refused.

    Returns:
        The task: its `items`, and `extract` and `grade` for replies to them.
    """
    require_consent(kind, path, run_code)
    for library in KINDS[kind][2]:
        if importlib.util.find_spec(library) is None:
            raise not_installed(f'A task of the kind "{kind}"', library, "groups")
    return _task_type(kind).read(expanded(path))


def require_consent(kind: str, path: str | os.PathLike[str], run_code: bool) -> None:
    if _task_type(kind).runs_code and not run_code:
        raise InputError(
            f"Grading {path} runs code that a model wrote, with your rights and in no security "
            "sandbox. To allow that, pass --run-code (in Python, run_code=True)."
        )


def _task_type(kind: str) -> type[Task[Any]]:
    module, name, _ = KINDS[one_of(kind, KINDS, "The kind of task")]
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)


def group_answer(
    task: Task[ItemT], item: ItemT, replies: Sequence[str | None], seed: int
) -> int | None:
    """Choose the reply that speaks for a group.

    That is a reply with the commonest answer or, in an open task, the one whose answer is most
    like the others under BLEU. Ties are broken by the seed and the item's name. The order of the
    replies never changes which text is chosen.

    Args:
        task: From `read_task`.
        item: One of its items.
        replies: Each agent's text, or None where it gave none.
        seed: Breaks ties.

    Returns:
        The reply's index, or None if no reply gives an answer.
    """
    answers = {
        index: answer
        for index, reply in enumerate(replies)
        if reply is not None and (answer := task.extract(item, reply)) is not None
    }
    if not answers:
        return None

    def lot(text: str | None) -> bytes:
        return hashlib.sha256(json.dumps([int(seed), item.name, text]).encode()).digest()

    given = sorted(answers.values())
    support = _likeness(given) if task.is_open else _votes(task, given)
    best = max(support, key=lambda answer: (support[answer], lot(answer)))
    return max((i for i in answers if answers[i] == best), key=lambda i: lot(replies[i]))


def _votes(task: Task[Any], answers: list[str]) -> dict[str, float]:
    """The size of each class of equal answers, under its commonest spelling.

    One entry a class, so that a class with more spellings wins no more ties.
    """
    votes: dict[str, float] = {}
    for answer in sorted(answers, key=answers.count, reverse=True):
        head = next((other for other in votes if task.same(other, answer)), answer)
        votes[head] = votes.get(head, 0) + 1
    return votes


def _likeness(answers: list[str]) -> dict[str, float]:
    """Each answer's summed BLEU, with each of the others in turn as the reference."""
    return {
        answer: math.fsum(_bleu(answer, other) for j, other in enumerate(answers) if j != i)
        for i, answer in enumerate(answers)
    }


@lru_cache(maxsize=4096)
def _bleu(text: str, reference: str) -> float:
    from sacrebleu.metrics import BLEU

    return BLEU(effective_order=True).sentence_score(text, [reference]).score
