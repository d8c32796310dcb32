"""Study files: TOML in, and either a study or one message that says what to mend."""

import os
import tomllib
from pathlib import Path

from pydantic import ValidationError

from collect.studies.study import Study
from collect.studies.variants import variants
from collect.tasks.settings import explain
from meanfield.data.delimited import read_text
from meanfield.data.errors import InputError

BUNDLED = Path(__file__).with_name("bundled.toml")


def read_study(path: str | os.PathLike[str] | None = None) -> Study:
    """The study in a TOML file, or the bundled one."""
    file = BUNDLED if path is None else Path(path).expanduser()
    try:
        content = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}. Mend that line.") from None
    try:
        study = Study.model_validate(content, context={"folder": file.parent})
        variants(study)
    except ValidationError as error:
        raise InputError(f"{file}{explain(error)}") from None
    except InputError as error:
        raise InputError(f"{file}, {error}") from None
    return study
