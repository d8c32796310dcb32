"""From what a study says of a model to an engine."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

from collect.engines.base import Engine
from collect.engines.function import AgentFunction, FunctionEngine, checked, imported
from collect.engines.local import LocalEngine
from collect.engines.vllm_engine import VllmEngine, suits
from collect.study.models import Source, gpu_users
from meanfield.data.errors import InputError, listing

Given = Engine | AgentFunction | Mapping[str, Engine | AgentFunction] | None
"""What answers in place of a study's models: one for them all, or one for each name."""


def make_engine(source: Source) -> Engine:
    """The engine that a source asks for. Nothing is loaded yet."""
    name, revision, settings = source.model, source.revision, source.engine
    if settings.is_served:
        from collect.engines.server import ServerEngine

        return ServerEngine(name, revision, settings)
    thinking = settings.thinking
    make: Callable[[], Engine] = partial(LocalEngine, name, revision, thinking=thinking)
    if settings.kind == "vllm" or (settings.kind == "auto" and suits(name, revision)):
        own = settings.model_dump(include={"tensor_parallel", "options"})
        share = min(settings.ray.gpus or 1, 1) if settings.ray else 1 / (source.gpu_users or 1)
        make = partial(VllmEngine, name, revision, thinking=thinking, gpu_share=share, **own)
    if settings.ray is None:
        return make()
    from collect.engines.replicas import RayEngine

    cluster = settings.ray.model_dump()
    if cluster["gpus"] is None and settings.tensor_parallel > 1:
        cluster["gpus"] = settings.tensor_parallel
    return RayEngine(make, **cluster)


def bare_engines(
    sources: Mapping[str, Source], given: Given = None, run_code: bool = False
) -> dict[str, Engine]:
    """An engine for each source. `run_code` is consent to import the functions that they name."""
    labels = [source.label for source in sources.values()]
    if isinstance(given, Mapping) and (lacking := [one for one in labels if one not in given]):
        raise InputError(f"engine has no entry for {listing(lacking)}. Give one for each model.")
    users, functions = gpu_users(sources.values()), function_engines(sources, given, run_code)
    engines: dict[str, Engine] = {}
    for key, source in sources.items():
        own = functions.get(key) or _given_for(source, given)
        if own is None:
            own = make_engine(source._replace(gpu_users=source.gpu_users or users))
        engines[key] = cast(Engine, own)
    return engines


def function_engines(
    sources: Mapping[str, Source], given: Given, run_code: bool = False
) -> dict[str, FunctionEngine]:
    """The engines of those sources for which a function answers. Nothing is imported yet."""
    engines = {}
    for key, source in sources.items():
        own = _given_for(source, given)
        if callable(own) and not hasattr(own, "spare_tokens"):
            engines[key] = FunctionEngine(partial(checked, own), source.revision, source.engine)
        elif own is None and source.engine.is_function:
            load = partial(imported, source.model, source.folder, run_code)
            engines[key] = FunctionEngine(load, source.revision, source.engine)
    return engines


def _given_for(source: Source, given: Given) -> Engine | AgentFunction | None:
    return given.get(source.label) if isinstance(given, Mapping) else given
