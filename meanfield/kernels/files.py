"""Opening saved kernels."""

import os
from typing import Any

from meanfield.data.errors import InputError, suggestion
from meanfield.data.json_files import read_json
from meanfield.kernels.logit import FORMAT, Logit

_REQUIRED = ("format", "kind", "states", "coefficients")
_NOTES = ("effects", "covariance", "ranges", "provenance")
_KEYS = (*_REQUIRED, "clock", "initial", *_NOTES)


def load(path: str | os.PathLike[str]) -> Logit:
    """Open a kernel that `kernel.save` wrote."""
    content = read_json(path)
    try:
        return _from_dict(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _from_dict(content: Any) -> Logit:
    if not isinstance(content, dict):
        raise InputError("this is not a kernel. Give a file that kernel.save wrote.")
    for key in _REQUIRED:
        if key not in content:
            raise InputError(f'the key "{key}" is missing. Give a file that kernel.save wrote.')
    if content["format"] != FORMAT:
        raise InputError(
            f"the kernel has format {content['format']!r}, and this version reads format "
            f"{FORMAT}. Upgrade llm-meanfield."
        )
    if content["kind"] != "logit":
        raise InputError(f'kernels of kind "{content["kind"]}" are unknown. Use "logit".')
    for key, value in content.items():
        if key not in _KEYS:
            raise InputError(f'the key "{key}" is unknown. {suggestion(key, _KEYS)}')
        if key in _NOTES and not isinstance(value, dict | None):
            raise InputError(f'"{key}" must be an object. Mend it, or leave it out.')
    initial = content.get("initial")
    if isinstance(initial, dict):
        # A first-answer rule written by hand need not repeat what it shares with its kernel.
        initial = {key: content[key] for key in ("format", "kind", "states")} | initial
    return Logit(
        content["states"],
        content["coefficients"],
        clock=content.get("clock"),
        initial=None if initial is None else _from_dict(initial),
        **{key: content.get(key) for key in _NOTES},
    )
