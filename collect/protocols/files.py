"""Study files: TOML in, and either a study or one message that says what to mend."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from collect.protocols import experiments
from collect.protocols.catalogue import protocol_named
from collect.protocols.network.settings import Study
from collect.questions.files import questions_in
from collect.settings import expanded, explain
from collect.study.base import AbstractStudy
from collect.study.small import shrunk
from collect.study.toml_files import Content, read_toml
from meanfield.data.errors import InputError, suggestion
from meanfield.data.files.reading import read_text
from meanfield.data.protocols import NETWORK, a_study_of, protocol_of

_ARM_COMMENT = re.compile(r"^[ \t]*\[\[arms]].*\n((?:[ \t]*#.*\n)*)", re.MULTILINE)


def read_study(
    path: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    small: bool = False,
    questions: str | os.PathLike[str] | None = None,
) -> Any:
    """Read a study file, or a bundled one.

    Args:
        path: A file, or else the name of a bundled experiment. None is the default study. A
            dict has a file's keys, and a network's `questions` there may be as in `probe`.
        small: Put the keys of the file's table [small] in place of its own.
        questions: A file of questions to ask in place of the study's.

    Returns:
        The study, of whichever protocol it names, for `run_study`, `estimate` and the like.
    """
    if isinstance(path, Mapping):
        file, content = Path("the study"), dict(path)
        if (
            isinstance(content.get("questions"), list | pd.DataFrame)
            and protocol_of(path) == NETWORK
        ):
            content["questions"] = questions_in(content["questions"])
    else:
        content = read_toml(file := locate(path))
    changes = content.pop("small", None)
    if not isinstance(changes, dict | None):
        raise InputError(f'{file}: "small" should be a table of the keys that --small replaces.')
    if small and changes is None:
        raise InputError(f"{file} has no table [small]. Add one, or leave --small out.")
    name = f"{file} in its small form" if small else str(file)
    try:
        content = shrunk(content, changes or {}) if small else content
        protocol = protocol_named(protocol_of(content))
        if questions is not None:
            table = {"path": str(expanded(questions).absolute())}
            content = protocol.with_questions(content, table | _limit(changes if small else None))
        return protocol.parse(content, file.parent)
    except ValidationError as error:
        raise InputError(f"{name}{explain(error)}") from None
    except InputError as error:
        raise InputError(f"{name}, {error}") from None


def of_a_network(study: AbstractStudy, what: str, mend: str = "Give another.") -> Study:
    """Refuse a study of another protocol."""
    if not isinstance(study, Study):
        given = a_study_of(protocol_of(dict(study)))
        raise InputError(f"{what} needs a study of a network, and this is {given}. {mend}")
    return study


def arm_notes(path: str | os.PathLike[str] | None, *, small: bool = False) -> dict[str, str]:
    """The comment that opens each arm of a valid study file, where a plan puts its prediction."""
    text = read_text(locate(path))
    content = tomllib.loads(text)
    arms, comments = content.get("arms", []), _ARM_COMMENT.findall(text)
    # What is said of an arm need not hold for its small form. Arms written inline have no heading.
    if small or len(arms) != len(comments):
        return {}
    lines = ([line.lstrip("# \t") for line in comment.splitlines()] for comment in comments)
    notes = {arm["name"].strip(): " ".join(own) for arm, own in zip(arms, lines, strict=True)}
    return {name: note for name, note in notes.items() if note}


def locate(path: str | os.PathLike[str] | None) -> Path:
    """The file that `path` names. A user's own file comes before an experiment of its name."""
    if path is None:
        return experiments.DEFAULT
    file = expanded(path)
    if file.is_file() or str(file) != file.stem:
        return file
    named = experiments.bundled()
    if file.name not in named:
        raise InputError(
            f'"{file}" is neither a file nor a bundled experiment. {suggestion(file.name, named)}'
        )
    return named[file.name]


def _limit(small: Content | None) -> Content:
    """The small form asks as few of a user's questions as of its own."""
    match small:
        case {"questions": {"limit": limit}} if limit:
            return {"limit": limit}
    return {}
