"""Build a question set with a study's engines, reply cache and budget, and write it."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from collect.building.asking import Crew
from collect.building.drafting import QUESTION_TOKENS
from collect.building.recipes import Material
from collect.building.retelling import retelling_tokens
from collect.building.sets import Order, QuestionSet, assemble, attempted
from collect.engines.base import Sample
from collect.protocols.network.answering import prompted
from collect.protocols.network.prompts import Prompt
from collect.questions.question import Question
from collect.runner.engines import Given
from collect.runner.models import open_models
from collect.study.conventions import Conventions
from collect.study.models import Budget, Member, source_of
from meanfield.data.cache import cache_folder
from meanfield.data.errors import InputError, at_most
from meanfield.data.files.drafts import drafting, writing
from meanfield.data.progress import Progress, unwatched
from meanfield.data.runs.spending import Ledger, Spending

# Tokens for all that stands beside a passage in a prompt.
_MARGIN = 128
_MOST_TRIES = 10_000
# A missing reply only drops an attempt, so a build goes on unless nearly all are.
_MOST_MISSING = 0.95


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

        made_by: dict[str, object] = {}
        for role, source in (("writer", writes), ("checker", checks)):
            made_by |= {role: source.model, f"{role}_revision": engines[source.key].revision}
        crew = Crew(writes.key, respondent, order.tries, order.seed)
        attempt = partial(attempted, order, crew, made_by)
        found = assemble(order, material.leads(fits), material.wanted, attempt, models, progress)
    if found.questions:
        _write(out, found.questions)
        shutil.rmtree(books, ignore_errors=True)
    return Built(found, models.account.spent)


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
