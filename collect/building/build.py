"""Build a question set with a study's engines, reply cache and budget, and write it."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from collect.building.asking import PassageCheck, Steps, YesNoCheck
from collect.building.drafting import QUESTION_TOKENS
from collect.building.recipes import Material
from collect.building.retelling import retelling_tokens
from collect.building.sets import Order, QuestionSet, assemble
from collect.engines.base import Engine, Sample
from collect.protocols.choices import MISSING
from collect.protocols.network.answering import AgentCase, PromptedRespondent, answer, prompted
from collect.protocols.network.prompts import Prompt, View
from collect.questions.question import Question
from collect.runner import chance
from collect.runner.dialogues import Call, Dialogue, Expected, Result
from collect.runner.engines import Given
from collect.runner.models import open_models
from collect.study.conventions import Conventions
from collect.study.models import Budget, Member, Source, source_of
from meanfield.data.cache import cache_folder
from meanfield.data.errors import InputError, at_most
from meanfield.data.files.drafts import drafting, writing
from meanfield.data.progress import Progress, unwatched
from meanfield.data.runs.spending import Ledger, Spending

# Tokens for all that stands beside a passage in a prompt.
_MARGIN = 128
# A checker that gives no probabilities is asked this often.
_REPLIES = 4
_MOST_TRIES = 10_000
# A missing reply only drops an attempt, so a build goes on unless nearly all are.
_MOST_MISSING = 0.95
_WRITTEN = Expected("texts", "a text that comes to its end")
_YES_OR_NO = {"texts": "{question}", "letters": "{question}\n{options}\nReply with one letter."}


class Built(NamedTuple):
    """A set, and what it cost over all the times that its build was resumed."""

    found: QuestionSet
    spent: Spending


def build_set(
    order: Order,
    paths: Sequence[Path],
    out: Path,
    writer: Member,
    checker: Member | None = None,
    *,
    budget: Budget | None = None,
    engine: Given = None,
    progress: Progress = unwatched,
) -> Built:
    """Make the questions, and write them to the new file `out`, unless none passed.

    Args:
        order: The recipe, and how much to make.
        paths: Text files or folders. For revisions, the old and then the new. For framings, a
            question file.
        out: A new .jsonl file.
        writer: The model that writes the questions.
        checker: The model that checks them, by default the writer.
        budget: The most that the set may cost, over all the times that its build is resumed.
        engine: Answers in place of the models: one for both, or one for each name.
        progress: Is told the part that is done, of 1.

    Returns:
        `found`, with the questions and counts of what was dropped, and what was `spent`.

    Raises:
        StoppedError: The budget is spent, or a server is out of service. Call again to resume.
    """
    at_most(order.tries, _MOST_TRIES, "Tries for one text", "Give fewer.")
    _require_vacant(out)
    material = Material(order.recipe, paths, order.questions, order.words, order.seed)
    checker = checker or writer
    writes, checks = source_of(writer, Path()), source_of(checker, Path())
    sources = {writes.key: writes, checks.key: checks}
    books = _books_of(out)
    with open_models(sources, engine, budget or Budget(), _MOST_MISSING) as models:
        engines, models.missing.mend = models.engines, "Try another writer or checker."
        with writing(books, "Set MEANFIELD_CACHE to a folder that can be."):
            books.mkdir(parents=True, exist_ok=True)
        models.account.keep_in(Ledger(books))
        # The checker is asked as a study would ask it.
        prompt = Prompt(answers=checker.answers)
        respondent = prompted(checks, prompt, Conventions(), chat=models.is_chat(checks.key))

        def fits(text: str) -> bool:
            tokens = retelling_tokens(text) if order.recipe == "events" else QUESTION_TOKENS
            longest = [
                (writes, tokens),
                (checks, respondent.reply_tokens if respondent.sampled else 1),
            ]
            return all(
                engines[s.key].spare_tokens(Sample(text, 0, n)) >= _MARGIN for s, n in longest
            )

        def run(attempts: list[Steps[Result]], advance: Callable[[float], None]) -> list[Result]:
            dialogues = [_put(one, writes.key, respondent, order.seed) for one in attempts]
            return models.ask(dialogues, advance)

        made_by = _record("writer", writes, engines) | _record("checker", checks, engines)
        found = assemble(order, material.leads(fits), material.wanted, made_by, run, progress)
    if found.questions:
        _write(out, found.questions)
        shutil.rmtree(books, ignore_errors=True)
    return Built(found, models.account.spent)


def _record(role: str, source: Source, engines: dict[str, Engine]) -> dict[str, object]:
    return {role: source.model, f"{role}_revision": engines[source.key].revision}


def _put(
    steps: Steps[Result], writer: str, checker: PromptedRespondent, seed: int
) -> Dialogue[Result]:
    """The steps, each put to the model that it is meant for."""
    reply: object = None
    while True:
        try:
            asked = steps.send(reply)
        except StopIteration as end:
            return end.value
        if isinstance(asked, list):
            reply = yield [Call(writer, sample, _WRITTEN) for sample in asked]
        else:
            reply = yield from _check(asked, checker, seed)


def _check(
    asked: PassageCheck | YesNoCheck, respondent: PromptedRespondent, seed: int
) -> Dialogue[list[float] | str]:
    """The chance of each answer, averaged over two orders of the options, or why there is none."""
    if isinstance(asked, YesNoCheck):
        template = {"template": _YES_OR_NO[respondent.prompt.answers]}
        respondent = replace(respondent, prompt=respondent.prompt.model_copy(update=template))
        asked = PassageCheck(
            Question(name="check", question=asked.text, truth="yes", falsehood="no"), ""
        )
    question, passage = asked
    options = tuple(range(len(question.answers) - 1))
    orders = [options, options[::-1]] if respondent.prompt.lists_options else [()]
    cases = [AgentCase(respondent, View(passage, order=order)) for order in orders]
    turns = np.arange(_REPLIES)
    keys = chance.fold(chance.named("build", seed, question.question, passage), turns)
    answers = yield from answer(question, cases, turns % len(cases), keys)
    given = answers.choice != MISSING
    if "failed" in answers.status:
        return "failed"
    if 2 * given.sum() <= _REPLIES:
        return str(answers.status[~given][0])
    drawn = np.eye(len(question.answers))[answers.choice]
    return np.where(np.isnan(answers.chances), drawn, answers.chances)[given].mean(0).tolist()


def _books_of(out: Path) -> Path:
    """Where the payments for a set are kept until it is written."""
    return cache_folder() / "builds" / hashlib.sha256(os.fsencode(out.resolve())).hexdigest()[:16]


def _require_vacant(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} exists already. Name a new file.")
    if out.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"{out} will be JSON Lines. Give it a name that ends in .jsonl.")
    folder = next(parent for parent in out.absolute().parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{out} cannot be written, as {folder} takes no new file. Choose another.")


def _write(out: Path, questions: Sequence[Question]) -> None:
    """The file appears whole, and never in place of one that has appeared meanwhile."""
    rows = (question.model_dump(exclude_defaults=True) for question in questions)
    text = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
    mend = "Run the same command with another --out, which pays nothing again."
    with drafting(out, mend) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
        out.touch(exist_ok=False)
