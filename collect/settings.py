"""What every table of a study file has in common, and how its faults are worded."""

import contextlib
import errno
import os
import re
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from numbers import Integral
from pathlib import Path
from typing import Annotated, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from meanfield.data.errors import InputError, at_most, listing, one_of, suggestion

MOST_TOKENS = 1_000_000
_WANTED = {
    "list_type": "It should be a list, in square brackets",
    "too_short": "It should have at least one entry",
    "string_too_short": "It should not be empty",
    "string_type": "It should be text, in quotes",
    "dict_type": "It should be a table",
    "model_type": "It should be a table",
    "model_attributes_type": "It should be a table",
}


class AbstractSettings(BaseModel):
    """Read-only values of exactly the declared types. An unknown key is an error."""

    model_config = ConfigDict(
        strict=True, frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )
    # What to say of a key that belongs elsewhere, or that other tools have.
    hints: ClassVar[Mapping[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                hint = cls.hints.get(key) or suggestion(key, cls.model_fields)
                raise ValueError(f"the key {listing([key])} is unknown. {hint}")
        return given


def up_to(limit: int, what: str) -> AfterValidator:
    """For a field's annotation: refuse a number past a limit."""

    def check(count: int) -> int:
        at_most(count, limit, what, "Give fewer.")
        return count

    return AfterValidator(check)


Text = Annotated[str, Field(min_length=1)]
Whole = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Tokens = Annotated[int, Field(ge=1), up_to(MOST_TOKENS, "Tokens")]
TokensOrNone = Annotated[int, Field(ge=0), up_to(MOST_TOKENS, "Tokens")]


def located(folder: Path, given: str | Path) -> Path:
    """Where a path that a study gives leads. The file need not exist."""
    path = Path(given)
    with contextlib.suppress(RuntimeError):  # "~notes.csv" names nobody's home
        path = path.expanduser()
    try:
        (folder / path).lstat()
    except (OSError, ValueError) as error:
        if not isinstance(error, OSError) or error.errno == errno.ENAMETOOLONG:
            raise InputError(f"{listing([given])} cannot be a file's name. Check it.") from None
    return folder / path


def expanded(given: str | os.PathLike[str]) -> Path:
    """A path from a call or the command line, with ~ as the home folder."""
    return located(Path(), Path(given))


def folder_of(info: ValidationInfo) -> Path:
    """For a validator: where the study's relative paths start."""
    return (info.context or {}).get("folder", Path())


def require_whole(least: int, **numbers: object) -> None:
    """Refuse an argument of a call that is no whole number, or is too small."""
    for name, number in numbers.items():
        if isinstance(number, bool) or not isinstance(number, Integral) or int(number) < least:
            raise InputError(f"{name} is {number!r}. Give a whole number, {least} or more.")


def not_installed(who: str, package: str, extra: str) -> InputError:
    """The refusal of something that needs one of the extras."""
    return InputError(
        f"{who} needs {package}, which is not installed. "
        f'In a clone of llm-meanfield, run: pip install ".[{extra}]"'
    )


def among(known: Collection[str], what: str) -> AfterValidator:
    """For a text's annotation: refuse one that is not known."""
    return AfterValidator(lambda name: one_of(name, known, what))


def require_distinct(names: Iterable[object]) -> None:
    """For a validator: raise a `ValueError` that names the first repeat."""
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{name} is given twice. Give each once.")
        seen.add(name)


def _distinct(values: list[object]) -> list[object]:
    require_distinct(map(str, values))
    return values


Value = TypeVar("Value")
Several = Annotated[list[Value], Field(min_length=1), AfterValidator(_distinct)]
"""A list of one or more, with no repeat."""


@contextlib.contextmanager
def explaining(place: object) -> Iterator[None]:
    """Turn a failed validation into an `InputError` that begins with its place."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{place}{explain(error)}") from None


def explain(errors: ValidationError) -> str:
    """The first of pydantic's errors in the file's own terms, to follow the file's name."""
    error = errors.errors()[0]
    kind, given, details = error["type"], error["input"], error.get("ctx", {})
    place = list(error["loc"])
    if place[:1] == ["graph"]:
        del place[1:2]  # pydantic names the family here, which is not a key
    if kind == "value_error":
        problem = str(details["error"])
    elif kind == "missing":
        problem = f'the key "{place.pop()}" is missing. Add it.'
    elif kind == "union_tag_not_found":
        problem = _missing_family(given)
    elif kind == "union_tag_invalid":
        problem = _unknown(details["tag"], details["expected_tags"], "the family ")
    elif kind == "literal_error":
        problem = _unknown(given, details["expected"])
    else:
        wanted = _WANTED.get(kind) or error["msg"].replace("Input", "It", 1)
        shown = "a table" if isinstance(given, dict) else reprlib.repr(given)
        problem = f"{shown} will not do. {wanted}."
    keys = (f"entry {key + 1}" if isinstance(key, int) else key for key in place)
    return f"{''.join(f', {key}' for key in keys)}: {problem}"


def _unknown(given: object, quoted_choices: str, what: str = "") -> str:
    choices = re.findall("'(.*?)'", quoted_choices)
    return f"{what}{listing([given])} is unknown. {suggestion(given, choices)}"


def _missing_family(graph: Mapping[str, object]) -> str:
    for key in graph:
        if (hint := suggestion(key, ["family"])).startswith("Did"):
            return f'the key "{key}" is unknown. {hint}'
    return 'the key "family" is missing. Add it, such as family = "power-law".'
