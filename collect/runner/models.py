"""Models that are ready to be asked, behind a budget, the cache and a count of lost replies."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from collect.engines.base import Engine
from collect.engines.cache import CachedEngine
from collect.engines.capitals import WithCapitals
from collect.engines.function import FunctionEngine
from collect.runner.budget import Account, MeteredEngine
from collect.runner.dialogues import Dialogue, Result, Watch, together
from collect.runner.engines import Given, bare_engines
from collect.runner.missing import Missing
from collect.study.models import Budget, Source
from meanfield.data.errors import InputError
from meanfield.data.runs.spending import Ledger


@dataclass
class OpenModels:
    """What a protocol, a probe, a build or a search asks. `open_models` makes one.

    Attributes:
        sources: Each model, by its engine's key.
        bare: The engines themselves.
        watch: Sees the replies to `ask`. But for a check or a dry run, it is `missing`.
        engines: The engines as they are asked: only what the cache lacks is paid for.
        unshared: The keys of functions with no revision, which the user's cache must not hold.
    """

    sources: Mapping[str, Source]
    bare: Mapping[str, Engine]
    account: Account
    missing: Missing
    watch: Watch | None
    engines: dict[str, Engine] = field(default_factory=dict)
    unshared: Sequence[str] = ()

    @contextlib.contextmanager
    def keeping_in(self, folder: Path) -> Iterator[None]:
        """Keep the account in a run folder, and the replies that no other folder may have."""
        self.account.keep_in(Ledger(folder))
        with contextlib.ExitStack() as stack:
            for key in self.unshared:
                self.engines[key] = cached = CachedEngine(self.engines[key], folder)
                stack.callback(cached.close)
            yield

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
    takes_functions: bool = False,
    run_code: bool = False,
) -> Iterator[OpenModels]:
    """The models of `sources`, which load when first asked and are closed afterwards.

    Args:
        given: Answers in place of the models: one engine for them all, or one for each label.
        stand_in: Makes what answers for each engine in a dry run, which writes to no cache.
        takes_functions: Whether the caller knows how to ask a Python function.
        run_code: Consent to import the functions that `sources` name.
    """
    bare = bare_engines(sources, given, run_code)
    functions = {key: own for key, own in bare.items() if isinstance(own, FunctionEngine)}
    if functions and not takes_functions:
        raise InputError("A function can only be an agent in a network or a probe. Give a model.")
    if functions and not (budget.tokens is None and budget.cost is None):
        raise InputError("A function's tokens cannot be counted. Give the budget in calls.")
    sources = {key: own.as_function() if key in functions else own for key, own in sources.items()}
    # A dry run imports nothing, and so cannot look up the replies of a function.
    unshared = [key for key, own in functions.items() if stand_in or not own.shares_replies]
    if stand_in:
        bare = {key: stand_in(engine, sources[key]) for key, engine in bare.items()}
    account, missing = Account(budget), Missing(max_missing, sources)
    account.require_prices({source.label: source.engine.prices for source in sources.values()})
    models = OpenModels(sources, bare, account, missing, watch=missing, unshared=unshared)
    with contextlib.ExitStack() as stack:
        for key, source in sources.items():
            stack.callback(bare[key].close)
            metered = MeteredEngine(bare[key], account, source.label, source.engine.prices)
            if key in unshared:
                models.engines[key] = metered
                continue
            cached = CachedEngine(metered, read_only=stand_in is not None)
            stack.callback(cached.close)
            models.engines[key] = WithCapitals(cached) if models.is_chat(key) else cached
        yield models
