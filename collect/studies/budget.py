"""What the models have been paid, and stopping before that passes a budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from collect.engines.base import Engine, Reply, Request, Sample, Scores, StoppedError
from collect.engines.wrapper import Wrapper
from collect.studies.models import Budget, EngineSettings, Prices
from meanfield.data.errors import InputError, listing
from meanfield.data.spending import Ledger, Spending


class Account:
    """A budget, and what has been spent of it. Without a ledger, that is kept in memory alone."""

    def __init__(self, budget: Budget) -> None:
        self.limits: dict[str, float] = budget.model_dump(exclude_none=True)
        self.by_model: dict[str, Spending] = {}
        self._ledger: Ledger | None = None

    @property
    def spent(self) -> Spending:
        return sum(self.by_model.values(), Spending())

    def keep_in(self, ledger: Ledger) -> None:
        """Take over what a run folder has cost so far, and add to its record from now on."""
        self.by_model, self._ledger = ledger.read(), ledger

    def pay(self, model: str, amount: Spending) -> None:
        self.by_model[model] = self.by_model.get(model, Spending()) + amount
        if self._ledger is not None:
            self._ledger.add(model, amount)

    def exceeded(self, amount: Spending, margin: float = 1) -> str | None:
        """The limit that paying `amount` would pass, if its tokens were `margin` times as many."""
        spent = self.spent
        for what, limit in self.limits.items():
            extra = getattr(amount, what) * (1 if what == "calls" else margin)
            if getattr(spent, what) + extra > limit:
                return what
        return None

    def require_prices(self, prices: Mapping[str, Prices | None]) -> None:
        if "cost" in self.limits and (free := [name for name in prices if prices[name] is None]):
            raise InputError(
                f"A budget of cost needs the prices of {listing(free)}. Add them to the engine's "
                "table, per million tokens, as in prices = {input = 0.4, output = 1.6}."
            )


def priced(calls: int, read: int, written: int, prices: Prices | None) -> Spending:
    """What so many calls, prompt tokens and answer tokens come to."""
    cost = (read * prices.input + written * prices.output) / 1e6 if prices else 0.0
    return Spending(calls, read, written, cost)


class MeteredEngine(Wrapper):
    """Charges an account for each reply, and asks nothing that the budget might not cover."""

    def __init__(
        self, engine: Engine, account: Account, label: str, settings: EngineSettings
    ) -> None:
        super().__init__(engine)
        self._account, self._label = account, label
        self._prices, self._longest_reply = settings.prices, settings.longest_reply

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        return self._within_budget(self.engine.score, requests)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        return self._within_budget(self.engine.generate, samples)

    def _within_budget(
        self, ask: Callable[[Any], Iterator[dict[Any, Any]]], waiting: Sequence[Any]
    ) -> Iterator[dict[Any, Any]]:
        while waiting:
            count = self._affordable(waiting)
            for piece in ask(waiting[:count]):
                try:
                    self._account.pay(self._label, self._bill(list(piece.values())))
                except InputError:
                    yield piece  # a ledger that cannot be written must not lose what was paid for
                    raise
                yield piece
            waiting = waiting[count:]

    def _affordable(self, waiting: Sequence[Request | Sample]) -> int:
        """How many can go at once. Counts may be estimates, so half of what is left stays."""
        account, total = self._account, Spending()
        if not account.limits:
            return len(waiting)
        for count, asked in enumerate(waiting):
            total += self._at_most(asked)
            if what := account.exceeded(total, margin=2 if count else 1):
                if count:
                    return count
                raise StoppedError(
                    f"Stopped at the budget: {getattr(account.spent, what):,.6g} of "
                    f"{account.limits[what]:,.6g} ({what}) is spent. Nothing is lost. To go on, "
                    f"run the same command with a higher --max-{what}, or [budget]."
                )
        return len(waiting)

    def _at_most(self, asked: Request | Sample) -> Spending:
        if self._account.limits.keys() == {"calls"}:
            return Spending(1)
        if isinstance(asked, Sample):
            reply = asked.max_tokens
        else:  # No answer has more tokens than bytes, and one to end it.
            reply = 1 + max(len(answer.encode()) for answer in asked.answers)
        return priced(
            1, self.engine.count_tokens(asked.prompt), self._longest_reply(reply), self._prices
        )

    def _bill(self, replies: Sequence[Scores | Reply]) -> Spending:
        written = sum(
            reply.answer_tokens if isinstance(reply, Reply) else max(reply.answer_tokens, default=0)
            for reply in replies
        )
        calls = sum(r.prompt_tokens > 0 or r.status not in ("failed", "too long") for r in replies)
        return priced(calls, sum(r.prompt_tokens for r in replies), written, self._prices)
