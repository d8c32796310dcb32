"""Today's public names, arguments and flags. `python -m tests.promises.names` prints them."""

import inspect
from typing import get_args

import typer

import collect
import meanfield
from meanfield.cli.main import _application
from meanfield.kernels.neural import Neural
from meanfield.steady.diagram import Sweep, Sweeps
from meanfield.steady.equilibrium import Equilibrium

_OURS = ("meanfield", "collect")
_NOT_IN_A_SIGNATURE = (Sweep, Sweeps, Equilibrium, Neural)
# Users get these from their class methods.
_NOT_CONSTRUCTED = (meanfield.Population, collect.Engine)
# These have no underscore only because our own modules share them.
_PLUMBING = {
    *("bare", "batch_shape", "conditional", "from_dict", "line", "neighbourhoods", "notes"),
    *("numeric_traits", "parameters", "slopes", "to_dict", "with_parameters"),
    *(
        "compact",
        "each_part",
        "expand",
        "hints",
        "holding",
        "is_open",
        "is_probed",
        "parts",
        "without_torn_part",
    ),
}


def exported():
    """Each front page, with each name on it."""
    pages = (meanfield, meanfield.planning, collect)
    return [(page, name) for page in pages for name in page.__all__ if name != "planning"]


def promises():
    """A line for each name: its members, its arguments in their order, or a command's flags."""
    found = {}
    for page, name in exported():
        _describe(f"{page.__name__}.{name}", getattr(page, name), found)
    for kind in _NOT_IN_A_SIGNATURE:
        _describe_members(kind, found)
    _describe_command("meanfield", typer.main.get_command(_application([])), found)
    return dict(sorted(found.items()))


def _describe(name, thing, found):
    """An argument is written `name@place` if it may be given by position, with `?` if optional."""
    found[name] = []
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        return
    parameters = [p for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    for place, one in enumerate([] if thing in _NOT_CONSTRUCTED else parameters):
        position = f"@{place}" if one.kind < one.VAR_POSITIONAL else ""
        is_optional = one.default is not one.empty or one.kind in (
            one.VAR_POSITIONAL,
            one.VAR_KEYWORD,
        )
        found[name].append(f"{one.name}{position}{'?' * is_optional}")
    kind = thing if inspect.isclass(thing) else _returned(thing)
    for own in (kind, *get_args(kind)):
        _describe_members(own, found)


def _returned(function):
    returned = inspect.signature(function).return_annotation
    if isinstance(returned, str):
        return vars(inspect.getmodule(function)).get(returned)
    return returned


def _describe_members(kind, found):
    """By the class's name alone, since users meet a result without importing it."""
    if not inspect.isclass(kind) or not kind.__module__.startswith(_OURS):
        return
    if (name := f"<{kind.__name__}>") in found:
        return
    own = [base for base in kind.__mro__ if base.__module__.startswith(_OURS)]
    names = {n for base in own for n in (*vars(base), *inspect.get_annotations(base))}
    found[name] = sorted(n for n in names - _PLUMBING if not n.startswith(("_", "model_")))
    for member in found[name]:
        if inspect.isroutine(method := getattr(kind, member, None)) and hasattr(method, "__code__"):
            _describe(f"{name}.{member}", method, found)


def _describe_command(name, command, found):
    found[name] = []
    for place, one in enumerate(command.params):
        spellings = one.opts if one.param_type_name == "option" else [f"argument@{place}"]
        found[name] += [f"{x}{'?' * (not one.required)}" for x in (*spellings, *one.secondary_opts)]
    for verb, own in getattr(command, "commands", {}).items():
        _describe_command(f"{name} {verb}", own, found)


if __name__ == "__main__":
    for name, parts in promises().items():
        print(f"{name}:", *parts)
