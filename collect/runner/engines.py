"""From what a study says of a model to an engine."""

from collections.abc import Callable, Mapping
from functools import partial

from collect.engines.base import Engine
from collect.engines.local import LocalEngine
from collect.engines.vllm_engine import VllmEngine, suits
from collect.study.models import Source, gpu_users
from meanfield.data.errors import InputError, listing

Given = Engine | Mapping[str, Engine] | None
"""What answers in place of a study's models: one engine for them all, or one for each name."""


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


def bare_engines(sources: Mapping[str, Source], given: Given = None) -> dict[str, Engine]:
    """An engine for each source. `given` is one in place of them all, or one for each label."""
    if given is None:
        users = gpu_users(sources.values())
        return {
            key: make_engine(source._replace(gpu_users=source.gpu_users or users))
            for key, source in sources.items()
        }
    if not isinstance(given, Mapping):
        return dict.fromkeys(sources, given)
    if lacking := [source.label for source in sources.values() if source.label not in given]:
        raise InputError(f"engine has no entry for {listing(lacking)}. Give one for each model.")
    return {key: given[source.label] for key, source in sources.items()}
