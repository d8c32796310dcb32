"""Checking what a stored JSON file holds against a pydantic model."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from meanfield.data.errors import InputError

_Schema = TypeVar("_Schema", bound=BaseModel)


def validated(
    schema: type[_Schema], content: object, file: Path, mend: str, *, strict: bool | None = None
) -> _Schema:
    """The `content` of `file` as a `schema`. The first fault is named, and then `mend`."""
    try:
        return schema.model_validate(content, strict=strict)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f'{file} is damaged at "{place}". {mend}') from None
