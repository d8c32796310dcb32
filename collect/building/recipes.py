"""The recipes: where questions are sought in the user's files, and what is made at each place."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple

from collect.building import drafting
from collect.building.asking import Crew, RejectedError
from collect.building.changes import ChangedSentence, changes
from collect.building.documents import SourceText, files_in, read_document
from collect.building.excerpts import FEWEST_WORDS, Excerpt, fitted, in_turn
from collect.questions.files import QuestionFile
from collect.questions.question import Question
from collect.runner.dialogues import Dialogue
from meanfield.data.errors import InputError, listing, notice

Recipe = Literal["books", "revisions", "events", "framings"]

ATTEMPTS_PER_QUESTION = 20
_PER_BOOK = 5


class Lead(NamedTuple):
    """A place where a question may be found, and the steps that find it."""

    source: dict[str, Any]
    draft: Callable[[Crew], Dialogue[Question]]


class Material:
    """The files of a recipe. They are read at once, so that a fault shows before a model loads.

    Attributes:
        wanted: How many questions to make. By default 5 for each book, as in the paper, and one for
            each article, each change, or each question that is to be framed.
    """

    def __init__(
        self, recipe: Recipe, paths: Sequence[Path], wanted: int | None, words: int, seed: int
    ) -> None:
        self._seed = seed
        self._given: list[Lead] = []
        self._changes: list[ChangedSentence] = []
        documents = []
        if recipe == "framings":
            self._given = _given(paths, wanted)
            wanted = len(self._given)
        elif recipe == "revisions":
            for old, new in _pairs(paths):
                documents.append(read_document(new))
                self._changes += changes(read_document(old), documents[-1], words)
            if not self._changes:
                raise InputError(
                    f"No sentence of {paths[1]} is a changed one of {paths[0]}. Give two revisions "
                    "in which some fact differs."
                )
            Random(seed).shuffle(self._changes)
        else:
            read = [read_document(file) for path in paths for file in files_in(path)]
            documents = list({one.digest: one for one in read}.values())
        self._pieces = in_turn(documents, words, seed)
        if recipe in ("books", "events"):
            _require_pieces(documents, self._pieces)
        usual = len(self._changes) or len(documents) * (_PER_BOOK if recipe == "books" else 1)
        self.wanted = wanted or usual

    def leads(self, fits: Callable[[str], bool]) -> list[Lead]:
        """In the order in which to try them. `fits` says whether the models can take a passage."""
        chosen = self._pieces[: ATTEMPTS_PER_QUESTION * self.wanted]
        pieces = [part for piece in chosen for part in fitted(piece, fits)]
        if len(pieces) > len(chosen):
            notice(
                f"To fit the models' contexts, the text was divided into {len(pieces):,} passages "
                f"in place of {len(chosen):,}. Lower --words to choose their length yourself."
            )
            Random(self._seed).shuffle(pieces)

        def others(excerpt: Excerpt) -> Iterator[Excerpt]:
            yield from Random(f"{self._seed} {excerpt.text}").sample(pieces, len(pieces))

        def of_change(change: ChangedSentence, crew: Crew) -> Dialogue[Question]:
            if not (fits(change.new.text) and fits(change.old.text)):
                raise RejectedError("too long for a model")
            return (yield from drafting.from_change(change, others(change.new), crew))

        def of_piece(piece: Excerpt, crew: Crew) -> Dialogue[Question]:
            return drafting.from_passage(piece, others(piece), crew)

        revised = [
            Lead({**change.new.source, "old": change.old.source}, partial(of_change, change))
            for change in self._changes
        ]
        return self._given or revised or [Lead(p.source, partial(of_piece, p)) for p in pieces]


def _given(paths: Sequence[Path], limit: int | None) -> list[Lead]:
    if len(paths) != 1:
        raise InputError(
            f"The framings are made for one question file, not {len(paths)}. Give one."
        )

    def as_it_is(question: Question, crew: Crew) -> Dialogue[Question]:
        yield from ()
        return question

    questions = QuestionFile(path=str(paths[0]), limit=limit).read(Path())
    document = paths[0].as_posix()
    return [Lead({"document": document, "name": q.name}, partial(as_it_is, q)) for q in questions]


def _pairs(paths: Sequence[Path]) -> list[tuple[Path, Path]]:
    """The old and the new revision of each text."""
    if len(paths) != 2 or paths[0].is_dir() != paths[1].is_dir():
        raise InputError(
            "Revisions are two files or two folders. Give the old one, and then the new."
        )
    old, new = ({file.relative_to(path): file for file in files_in(path)} for path in paths)
    if lone := sorted(old.keys() ^ new.keys()):
        notice(f"{listing(lone)} went unused: only one of the two folders has each.")
    return [(old[name], new[name]) for name in new if name in old]


def _require_pieces(documents: Sequence[SourceText], pieces: Sequence[Excerpt]) -> None:
    used = {piece.document.name for piece in pieces}
    for document in documents:
        if document.name not in used:
            raise InputError(
                f"{document.name} has no passage of {FEWEST_WORDS} words or more. Leave it out."
            )
