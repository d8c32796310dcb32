"""Telling, as far as can be seen from outside, whether a Python function has changed."""

import contextlib
import dis
import hashlib
import inspect
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType

_PREFIX = "code-"
_STORES = ("STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL")


def fingerprint(function: object) -> str:
    """A hash of its code, of the texts and numbers that it reads, and of its helpers'.

    Lists, dicts and whatever it assigns to are left out, since they change as it runs.
    """
    seen = repr([*_parts(function, set())])
    return _PREFIX + hashlib.sha256(seen.encode()).hexdigest()[:8]


def is_fingerprint(revision: object) -> bool:
    return isinstance(revision, str) and revision.startswith(_PREFIX)


def _parts(thing: object, met: set[FunctionType], owner: object = None) -> Iterator[object]:
    if isinstance(thing, str | int | float):
        yield thing
    elif isinstance(thing, frozenset):
        yield sorted(map(repr, thing))
    elif isinstance(thing, tuple):
        yield [part for item in thing for part in _parts(item, met)]
    elif isinstance(thing, CodeType):
        yield from (thing.co_code, thing.co_names, *_parts(thing.co_consts, met))
    elif isinstance(thing, partial):
        yield from _parts((thing.func, thing.args, *thing.keywords.items()), met)
    elif inspect.ismethod(thing):
        yield from _parts(thing.__func__, met, thing.__self__)
    elif isinstance(thing, FunctionType):
        if thing not in met:
            met.add(thing)
            yield from _parts((thing.__code__, *_read_by(thing, owner)), met)
    elif callable(thing) and not isinstance(thing, type):
        if isinstance(call := type(thing).__call__, FunctionType):
            yield from _parts(call, met, thing)
        yield from _parts(inspect.getattr_static(thing, "__wrapped__", None), met)


def _read_by(function: FunctionType, owner: object) -> Iterator[object]:
    """Its defaults, and the variables and attributes of `owner` that it names and never sets."""
    steps = [*_instructions(function.__code__)]
    names = dict.fromkeys(step.argval for step in steps if isinstance(step.argval, str))
    assigned = {step.argval for step in steps if step.opname in _STORES}
    home = function.__globals__.get("__name__")
    # Another module's functions would lead through whole libraries.
    values = {
        name: value
        for name, value in function.__globals__.items()
        if name in names and (not callable(value) or getattr(value, "__module__", home) == home)
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    yield function.__defaults__, *(function.__kwdefaults__ or {}).items()
    for name in (name for name in names if name not in assigned):
        own = inspect.getattr_static(owner, name, None) if owner is not None else None
        yield values.get(name), own.__get__(owner) if isinstance(own, FunctionType) else own


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
