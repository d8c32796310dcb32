"""What every table of a study file has in common."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from meanfield.data.errors import suggestion


class Settings(BaseModel):
    """Read-only values of exactly the declared types. An unknown key is an error."""

    model_config = ConfigDict(
        strict=True, frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f'the key "{key}" is unknown. {suggestion(key, cls.model_fields)}')
        return given
