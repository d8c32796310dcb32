"""Study files: TOML in, and either a study or one message that says what to mend."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from collect.studies.study import Study
from meanfield.data.delimited import read_text
from meanfield.data.errors import InputError, suggestion

BUNDLED = Path(__file__).with_name("bundled.toml")

_WANTED = {
    "list_type": "It should be a list, in square brackets",
    "too_short": "It should have at least one entry",
    "string_too_short": "It should not be empty",
    "string_type": "It should be text, in quotes",
    "model_type": "It should be a table",
    "model_attributes_type": "It should be a table",
}


def read_study(path: str | os.PathLike[str] | None = None) -> Study:
    """The study in a TOML file, or the bundled one."""
    file = BUNDLED if path is None else Path(path).expanduser()
    try:
        content = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}. Mend that line.") from None
    try:
        return Study.model_validate(content, context={"folder": file.parent})
    except ValidationError as error:
        raise InputError(f"{file}{_explain(error.errors()[0])}") from None


def _explain(error: Mapping[str, Any]) -> str:
    """One of pydantic's errors, in the file's own terms."""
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
        shown = "a table" if isinstance(given, dict) else repr(given)
        problem = f"{shown} will not do. {wanted}."
    keys = (f"entry {key + 1}" if isinstance(key, int) else key for key in place)
    return f"{''.join(f', {key}' for key in keys)}: {problem}"


def _unknown(given: object, quoted_choices: str, what: str = "") -> str:
    choices = re.findall("'(.*?)'", quoted_choices)
    return f'{what}"{given}" is unknown. {suggestion(given, choices)}'


def _missing_family(graph: Mapping[str, Any]) -> str:
    for key in graph:
        if (hint := suggestion(key, ["family"])).startswith("Did"):
            return f'the key "{key}" is unknown. {hint}'
    return 'the key "family" is missing. Add it, such as family = "power-law".'
