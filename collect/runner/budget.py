"""What the models have been paid, and stopping before that passes a budget."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from collect.engines.base import (
    Asked,
    Engine,
    Got,
    Reply,
    Request,
    Sample,
    Scores,
    StoppedError,
    Wrapper,
)
from collect.engines.settings import TokenPrices
from collect.study.models import Budget
from meanfield.data.errors import InputError, listing
from meanfield.data.runs.spending import Ledger, Spending

Ask = Callable[[Sequence[Asked]], Iterator[dict[Asked, Got]]]


class Account:
    """A budget, and what has been spent of it. Without a ledger, that is kept in memory alone.

    Attributes:
        replies: How many have come from a model since it was made.
    """

    def __init__(self, budget: Budget) -> None:
        self.limits: dict[str, float] = budget.model_dump(exclude_none=True)
        self.by_model: dict[str, Spending] = {}
        self.replies = 0
        self._ledger: Ledger | None = None
        self._in_flight: dict[int, Spending] = {}
        self._longest: dict[str, int] = {}
        self._numbers, self._settled = itertools.count(), threading.Condition()

    @property
    def spent(self) -> Spending:
        return sum(self.by_model.values(), Spending())

    def keep_in(self, ledger: Ledger) -> None:
        """Take over what a run folder has cost so far, and add to its record from now on."""
        self.by_model, self._ledger = ledger.read(), ledger
        # The mean stands in for the longest reply of earlier commands.
        self._longest = {m: s.answer_tokens // s.calls for m, s in self.by_model.items() if s.calls}

    def pay(self, model: str, amount: Spending, number: int | None = None) -> None:
        self.by_model[model] = self.by_model.get(model, Spending()) + amount
        if self._ledger is not None:
            self._ledger.add(model, amount, number)

    def reserve(
        self, model: str, prices: TokenPrices | None, most: Spending
    ) -> Callable[[Spending], None]:
        """The `Meter` of a model. A call that does not fit waits for those in flight to settle."""

        def needed() -> Spending:
            # Some servers bill for reasoning beyond the limit that they were given.
            longest = self._longest.get(model, 0)
            written = 2 * longest if longest > most.answer_tokens else most.answer_tokens
            return priced(1, most.prompt_tokens, written, prices)

        def may_join_others() -> bool:
            is_known = model in self._longest or self.limits.keys() <= {"calls"}
            return is_known and not self.exceeded(needed())

        def settle(took: Spending) -> None:
            amount = priced(took.calls, took.prompt_tokens, took.answer_tokens, prices)
            # If this line cannot be written, the earlier one stands, and the next call is not made.
            with self._settled, contextlib.suppress(InputError):
                del self._in_flight[number]
                if took.calls:
                    self._longest[model] = max(self._longest.get(model, 0), took.answer_tokens)
                self._settled.notify_all()
                self.pay(model, amount, number)

        with self._settled:
            self._settled.wait_for(lambda: not self._in_flight or may_join_others())
            self.require_room(amount := needed())
            number = next(self._numbers)
            if self._ledger is not None:
                self._ledger.begin(model, amount, number)
            self._in_flight[number] = amount
        return settle

    def exceeded(self, amount: Spending, margin: float = 1) -> str | None:
        """The limit that paying `amount` would pass, if its tokens were `margin` times as many."""
        for what, limit in self.limits.items():
            owed = sum(getattr(each, what) for each in (self.spent, *self._in_flight.values()))
            if owed + getattr(amount, what) * (1 if what == "calls" else margin) > limit:
                return what
        return None

    def require_room(self, call: Spending) -> None:
        if what := self.exceeded(call):
            spent, limit = getattr(self.spent, what), self.limits[what]
            most = f", and one more call could take {getattr(call, what):,.6g}" * (what != "calls")
            raise StoppedError(
                f"Stopped at the budget: {spent:,.6g} of {limit:,.6g} ({what}) is spent{most}. "
                f"Nothing is lost. To go on, run the same command with a higher --max-{what}, or "
                "[budget]."
            )

    def require_prices(self, prices: Mapping[str, TokenPrices | None]) -> None:
        if "cost" in self.limits and (free := [name for name in prices if prices[name] is None]):
            raise InputError(
                f"A budget of cost needs the prices of {listing(free)}. Add them to the engine's "
                "table, per million tokens, as in prices = {input = 0.4, output = 1.6}."
            )


def priced(calls: int, read: int, written: int, prices: TokenPrices | None) -> Spending:
    """What so many calls, prompt tokens and answer tokens come to."""
    cost = (read * prices.input + written * prices.output) / 1e6 if prices else 0.0
    return Spending(calls, read, written, cost)


def tokens_written(reply: Scores | Reply) -> int:
    """Scoring counts as writing the longest answer."""
    return reply.answer_tokens if isinstance(reply, Reply) else max(reply.answer_tokens, default=0)


class MeteredEngine(Wrapper):
    """Charges an account for each call, and asks nothing that the budget might not cover."""

    def __init__(
        self, engine: Engine, account: Account, label: str, prices: TokenPrices | None
    ) -> None:
        super().__init__(engine)
        self._account, self._label, self._prices = account, label, prices

    def score(self, requests: Sequence[Request]) -> Iterator[dict[Request, Scores]]:
        return self._counted(self.engine.score, requests)

    def generate(self, samples: Sequence[Sample]) -> Iterator[dict[Sample, Reply]]:
        return self._counted(self.engine.generate, samples)

    def _counted(
        self, ask: Ask[Asked, Got], waiting: Sequence[Asked]
    ) -> Iterator[dict[Asked, Got]]:
        if hasattr(self.engine, "meter"):
            self.engine.meter = partial(self._account.reserve, self._label, self._prices)
            pieces = ask(waiting)
        else:
            pieces = self._within_budget(ask, waiting)
        for piece in pieces:
            self._account.replies += sum(reply.status != "failed" for reply in piece.values())
            yield piece

    def _within_budget(
        self, ask: Ask[Asked, Got], waiting: Sequence[Asked]
    ) -> Iterator[dict[Asked, Got]]:
        """For an engine that makes one call for each reply."""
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
        for count, asked in enumerate(waiting if account.limits else ()):
            total += self._at_most(asked)
            if not count:
                account.require_room(total)
            elif account.exceeded(total, margin=2):
                return count
        return len(waiting)

    def _at_most(self, asked: Request | Sample) -> Spending:
        if self._account.limits.keys() == {"calls"}:
            return Spending(1)
        if isinstance(asked, Sample):
            reply = asked.max_tokens
        else:  # No answer has more tokens than bytes, and one to end it.
            reply = 1 + max(len(answer.encode()) for answer in asked.answers)
        return priced(1, self.engine.count_tokens(asked.prompt), reply, self._prices)

    def _bill(self, replies: Sequence[Scores | Reply]) -> Spending:
        written = sum(map(tokens_written, replies))
        calls = sum(r.prompt_tokens > 0 or r.status != "too long" for r in replies)
        return priced(calls, sum(r.prompt_tokens for r in replies), written, self._prices)
