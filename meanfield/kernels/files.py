"""Opening saved kernels."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import cast

from pydantic import BaseModel, ConfigDict, StrictFloat, ValidationError

from meanfield.data.errors import InputError, listing, suggestion
from meanfield.data.files.json_files import read_json
from meanfield.kernels.base import FORMAT, AbstractKernel, checksum
from meanfield.kernels.effects import check_effects
from meanfield.kernels.logit import Logit
from meanfield.kernels.mixed import Mixed
from meanfield.kernels.nested import Nested
from meanfield.kernels.neural import Neural
from meanfield.kernels.options import OptionLogit
from meanfield.kernels.shelf import shelf
from meanfield.kernels.table import Table


class _Header(BaseModel):
    format: StrictFloat
    kind: object


class _KernelFile(_Header):
    """The keys of a saved kernel. Their values are checked by its constructor, as in Python."""

    model_config = ConfigDict(extra="forbid")

    states: object
    clock: object = None
    initial: object = None
    effects: object = None
    covariance: object = None
    ranges: object = None
    provenance: object = None


class _TableFile(_KernelFile):
    entries: object
    by: object = ()


class _LogitFile(_KernelFile):
    coefficients: object


class _PlainFile(_LogitFile):
    options: object = None


class _NestedFile(_LogitFile):
    nests: object
    mu: object


class _MixedFile(_LogitFile):
    sd: object


class _NeuralFile(_LogitFile):
    inputs: object
    network: object


KINDS: dict[str, tuple[Callable[..., AbstractKernel], type[_KernelFile]]] = {
    "logit": (Logit, _PlainFile),
    "table": (Table, _TableFile),
    "nested": (Nested, _NestedFile),
    "mixed": (Mixed, _MixedFile),
    "neural": (Neural, _NeuralFile),
}


def load(path: str | os.PathLike[str]) -> AbstractKernel:
    """Open a kernel of any kind that `kernel.save` wrote, or one from the shelf by its name.

    The shelf has kernels fitted to real models, such as "flan-t5-base". A file comes first.

    Args:
        path: The file, or the name.
    """
    content = read_json(_located(path))
    try:
        return _from_dict(content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _located(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}. Give a kernel's file, or its name.")
    name, names = os.fspath(path), shelf()
    try:
        file = Path(path).expanduser()
        if file.is_file():
            return file
    except (OSError, RuntimeError):
        return path  # its reader says why it cannot be opened
    if name in names:
        return names[name]
    if not file.exists() and not name.lower().endswith(".json"):
        raise InputError(
            f'"{name}": no such file, and no kernel of that name on the shelf, which has '
            f"{listing(names, len(names))}. Check the path or the name."
        )
    return file


def _from_dict(content: object) -> AbstractKernel:
    header = _validated(_Header, content)
    if header["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"the kernel has format {header['format']:g}, and this version reads formats "
            f"1 to {FORMAT}. Upgrade llm-meanfield."
        )
    if (kind := str(header["kind"])) not in KINDS:
        raise InputError(f'kernels of kind "{kind}" are unknown. {suggestion(kind, KINDS)}')
    constructor, schema = KINDS[kind]
    arguments = {key: x for key, x in _validated(schema, content).items() if key not in header}
    if (initial := arguments["initial"]) is not None:
        # A first-answer rule written by hand need not repeat what it shares with its kernel.
        shared = {"format": FORMAT, "kind": "logit", "states": arguments["states"]}
        arguments["initial"] = _from_dict(shared | initial if isinstance(initial, dict) else None)
    if (options := arguments.get("options")) is not None:
        arguments["options"] = OptionLogit.from_dict(options)
    kernel = constructor(**arguments)
    if isinstance(options, dict) and (
        kernel.batch_shape or options.get("beside") != checksum(cast(dict, content))
    ):
        raise InputError(
            'its "coefficients" were edited, and forecasts would go by its "options" instead. '
            'Remove "options" to use them.'
        )
    _check_whole(kernel)
    return kernel


def _validated(schema: type[BaseModel], content: object) -> dict[str, object]:
    try:
        return dict(schema.model_validate(content))
    except ValidationError as error:
        fault = error.errors()[0]
    match fault["type"], fault["loc"]:
        case "missing", [key]:
            raise InputError(f'the key "{key}" is missing. Give a file that kernel.save wrote.')
        case "extra_forbidden", [key]:
            raise InputError(f'the key "{key}" is unknown. {suggestion(key, schema.model_fields)}')
        case _, ["format"]:
            raise InputError(f'"format" must be a number. This version reads 1 to {FORMAT}.')
    raise InputError("this is not a kernel. Give a file that kernel.save wrote.")


def _check_whole(kernel: AbstractKernel) -> None:
    """What would otherwise fail only when it is used, and far from the file's name."""
    if kernel.initial and kernel.initial.batch_shape not in ((), kernel.batch_shape):
        raise InputError('"initial" has other draws than the kernel. Give it as many, or one.')
    check_effects(kernel)
    try:
        json.dumps(kernel.notes() | {"initial": None}, allow_nan=False)
    except ValueError:
        raise InputError("it holds NaN or an infinite number. Give finite ones.") from None
