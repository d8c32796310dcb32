"""Models that are ready to be asked, behind a budget, the cache and a count of lost replies."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from collect.engines.base import Engine
from collect.engines.cache import CachedEngine
from collect.engines.capitals import WithCapitals
from collect.runner.budget import Account, MeteredEngine
from collect.runner.dialogues import Dialogue, Result, Watch, together
from collect.runner.engines import Given, bare_engines
from collect.runner.missing import Missing
from collect.study.models import Budget, Source


@dataclass
class OpenModels:
    """What a protocol, a probe, a build or a search asks. `open_models` makes one.

    Attributes:
        sources: Each model, by its engine's key.
        bare: The engines themselves.
        watch: Sees the replies to `ask`. But for a check or a dry run, it is `missing`.
        engines: The engines as they are asked: only what the cache lacks is paid for.
    """

    sources: Mapping[str, Source]
    bare: Mapping[str, Engine]
    account: Account
    missing: Missing
    watch: Watch | None
    engines: dict[str, Engine] = field(default_factory=dict)

    def ask(
        self,
        dialogues: Sequence[Dialogue[Result]],
        progress: Callable[[float], None] = lambda exchanges: None,
    ) -> list[Result]:
        """The dialogues' results, as `together` gives them."""
        return together(dialogues, self.engines, progress, self.watch)

    def is_chat(self, key: str) -> bool:
        """Whether a model is asked as a chat model."""
        return self.sources[key].detect_chat and getattr(self.bare[key], "chat", False)

    def release(self, key: str) -> None:
        """Free a model's memory. It loads again if it is asked more."""
        self.bare[key].close()


@contextlib.contextmanager
def open_models(
    sources: Mapping[str, Source],
    given: Given,
    budget: Budget,
    max_missing: float,
    *,
    stand_in: Callable[[Engine, Source], Engine] | None = None,
) -> Iterator[OpenModels]:
    """The models of `sources`, which load when first asked and are closed afterwards.

    Args:
        given: Answers in place of the models: one engine for them all, or one for each label.
        stand_in: Makes what answers for each engine in a dry run, which writes to no cache.
    """
    bare = bare_engines(sources, given)
    if stand_in:
        bare = {key: stand_in(engine, sources[key]) for key, engine in bare.items()}
    account, missing = Account(budget), Missing(max_missing, sources)
    account.require_prices({source.label: source.engine.prices for source in sources.values()})
    models = OpenModels(sources, bare, account, missing, watch=missing)
    with contextlib.ExitStack() as stack:
        for key, source in sources.items():
            stack.callback(bare[key].close)
            metered = MeteredEngine(bare[key], account, source.label, source.engine.prices)
            cached = CachedEngine(metered, read_only=stand_in is not None)
            stack.callback(cached.close)
            models.engines[key] = WithCapitals(cached) if models.is_chat(key) else cached
        yield models
