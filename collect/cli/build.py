"""`meanfield build`: documents in, and a question file out."""

import math
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from collect.cli.collect import asking_models
from meanfield.cli.output import JsonOption, print_json, progress
from meanfield.data.errors import InputError

if TYPE_CHECKING:
    from collect.building.build import Built
    from collect.study.models import Member


class Recipe(StrEnum):
    BOOKS = "books"
    REVISIONS = "revisions"
    EVENTS = "events"
    FRAMINGS = "framings"


def _number(text: str, least: int = 0, metavar: str = "N") -> Any:
    return typer.Option(min=least, metavar=metavar, help=text)


def build(
    recipe: Annotated[
        Recipe, typer.Argument(metavar="RECIPE", help="books, revisions, events or framings.")
    ],
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILES",
            help="Text files or folders. For revisions, the old and then the new. For framings, "
            "a question file.",
        ),
    ],
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .jsonl file.")],
    writer: Annotated[
        str, typer.Option(metavar="MODEL", help="A model's name or folder, or a TOML file.")
    ] = "google/flan-t5-base",
    checker: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The same. By default the writer.")
    ] = None,
    writer_url: Annotated[str | None, typer.Option(metavar="URL", help="Its server.")] = None,
    checker_url: Annotated[str | None, typer.Option(metavar="URL", help="Its server.")] = None,
    questions: Annotated[
        int | None, _number("How many. By default 5 a book, and 1 an article or a change.", 1)
    ] = None,
    words: Annotated[int, _number("The most words in a passage.", 6)] = 80,
    tries: Annotated[int, _number("The most replies to draw for any one text.", 1)] = 8,
    framings: Annotated[bool, typer.Option(help="Word each question in eight ways.")] = True,
    complete: Annotated[
        bool, typer.Option("--complete", help="Drop questions that lack a framing or a retelling.")
    ] = False,
    seed: Annotated[int, _number("One seed gives one set.")] = 0,
    max_calls: Annotated[int | None, _number("Stop before the set has taken more.")] = None,
    max_tokens: Annotated[int | None, _number("The same, in tokens.")] = None,
    max_cost: Annotated[float | None, _number("The same, at the models' prices.", 0, "X")] = None,
    json: JsonOption = False,
) -> None:
    """Make a model-labelled question set from your documents.

    A model writes each question, and it is kept only if it passes its checks. An interrupted build
    resumes when it is run again. The exit status is 3 if it stopped at its budget.

    \b
    Example:
      meanfield build books novels/ --out set.jsonl
      meanfield build revisions old.txt new.txt --out changes.jsonl
      meanfield build framings questions.csv --out framed.jsonl --writer large.toml
    """
    from collect.building.build import build_set
    from collect.building.sets import Order
    from collect.engines.base import StoppedError
    from collect.runner.printouts import in_words
    from collect.settings import expanded
    from collect.study.models import Budget

    if max_cost is not None and not math.isfinite(max_cost):
        raise InputError("--max-cost is not a number. Give one, such as 20.")
    if recipe == Recipe.FRAMINGS and not framings:
        raise InputError("With --no-framings that recipe would make nothing. Leave it out.")
    if checker_url and not checker:
        raise InputError("--checker is missing. Name the model that --checker-url serves.")
    sizes = {"questions": questions, "words": words, "tries": tries, "seed": seed}
    order = Order.model_validate(
        {"recipe": recipe.value, "framings": framings, "complete": complete, **sizes}
    )
    writes = _member("--writer", writer, writer_url)
    checks = None if checker is None else _member("--checker", checker, checker_url)
    budget = Budget(calls=max_calls, tokens=max_tokens, cost=max_cost)
    paths, target = [expanded(file) for file in files], expanded(out)
    with asking_models(), progress("Building") as advance:
        try:
            built = build_set(order, paths, target, writes, checks, budget=budget, progress=advance)
        except StoppedError as error:  # a build has no study file to set a budget in
            raise StoppedError(str(error).replace(", or [budget]", "")) from None
    if not built.found.questions:
        raise InputError(
            f"No question passed, so {out} was not written. Dropped: "
            f"{_counts(built.found.dropped)}. Try a stronger --writer, or more --tries."
        )
    summary = _summary(built)
    if json:
        print_json({"file": out, **summary})
    else:
        _print(out, summary)
        print(in_words(built.spent))


def _member(option: str, given: str, url: str | None) -> "Member":
    """A model by its name, or by a file with the keys of one of a study's [[models]]."""

    from collect.settings import expanded, explaining, located
    from collect.study.models import Member
    from collect.study.toml_files import read_toml

    file = expanded(given) if given.lower().endswith(".toml") else None
    content: dict[str, object] = read_toml(file) if file else {"model": given}
    if url and isinstance(engine := content.setdefault("engine", {}), dict):
        engine["url"] = url
    with explaining(file or option):
        member = Member.model_validate(content)
    is_served = member.engine is not None and member.engine.is_served
    if file and not is_served and (folder := located(file.parent, member.model)).is_dir():
        return member.model_copy(update={"model": str(folder), "name": member.label})
    return member


def _summary(built: "Built") -> dict[str, object]:
    from collect.questions.question import FRAMINGS

    found, questions = built.found, built.found.questions
    return {
        "questions": len(questions),
        "wanted": found.wanted,
        "attempts": found.attempts,
        "dropped": dict(found.dropped.most_common()),
        "without_irrelevant": sum(q.is_labelled and not q.irrelevant for q in questions),
        "retellings": Counter(one.label for q in questions for one in q.retellings),
        "framings": Counter(name for name in FRAMINGS for q in questions if name in q.framings),
        "framings_by_rule": found.by_rule,
        "with_all_framings": sum(len(q.framings) + 1 == len(FRAMINGS) for q in questions),
        "missing": [
            {"name": name, "reason": reason, "count": count}
            for (name, reason), count in sorted(found.missing.items())
        ],
        "spent": vars(built.spent),
    }


def _print(out: Path, summary: dict[str, Any]) -> None:
    line = "{questions:,} of {wanted:,} questions, from {attempts:,} attempts".format_map(summary)
    print(f"{out}: {line}. What was made is model-labelled.")
    if summary["dropped"]:
        print(f"Dropped: {_counts(summary['dropped'])}.")
    if count := summary["without_irrelevant"]:
        print(f"Without an irrelevant passage: {count:,}. Agents who are dealt one read nothing.")
    if summary["retellings"]:
        print(f"Articles and their retellings: {_counts(summary['retellings'])}.")
    if summary["framings"]:
        print(f"Framings: {_counts(summary['framings'])}.")
        print(
            f"{summary['framings_by_rule']:,} of them were made by rule, not by the writer. "
            f"Questions with all eight: {summary['with_all_framings']:,}."
        )
    missing: dict[str, dict[str, int]] = {}
    for row in summary["missing"]:
        missing.setdefault(row["name"], {})[row["reason"]] = row["count"]
    for name, reasons in missing.items():
        print(f"Missing {name}: {_counts(reasons)}.")


def _counts(counts: dict[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return "; ".join(f"{name} ({count:,})" for name, count in ranked)
