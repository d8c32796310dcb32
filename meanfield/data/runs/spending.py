"""What a run folder has cost: a line of JSON for each payment, in a new file for each command."""

import contextlib
import json
from dataclasses import asdict, dataclass
from operator import add
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from meanfield.data.errors import InputError
from meanfield.data.files.drafts import writing
from meanfield.data.files.reading import read_bytes

_BEGUN = ".begun"
_Amount = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class Spending:
    """Calls that reached a model, their tokens, and their cost where prices were given."""

    calls: int = 0
    prompt_tokens: int = 0
    answer_tokens: int = 0
    cost: float = 0.0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.answer_tokens

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(*map(add, vars(self).values(), vars(other).values()))


class Ledger:
    """The payments of the run folder at `folder`. Whoever adds to it holds the folder's lock.

    A call to a server is also entered before it is made, in a file beside the command's own, at the
    most that it can cost. That stands until a payment has its number, so a kill hides no call.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "spending"
        self._file = self._folder / f"{len(self._files()):06d}.jsonl"
        self._standing: set[int | None] = set()

    def read(self) -> dict[str, Spending]:
        """The totals by model. A line that a crash tore is passed over."""
        totals: dict[str, Spending] = {}
        for file in self._files():
            payments = _payments(file.with_suffix(_BEGUN)) | _payments(file)
            for model, amount in payments.values():
                totals[model] = totals.get(model, Spending()) + amount
        return totals

    def begin(self, model: str, most: Spending, number: int) -> None:
        """Enter a call that is about to be made."""
        self._append(self._file.with_suffix(_BEGUN), model, most, number)

    def add(self, model: str, amount: Spending, number: int | None = None) -> None:
        """Enter a payment, which settles the call that was begun under `number`."""
        if amount != Spending() or number is not None:
            self._append(self._file, model, amount, number)

    def _append(self, file: Path, model: str, amount: Spending, number: int | None) -> None:
        line = {"model": model, **asdict(amount)} | ({} if number is None else {"number": number})
        with writing(file):
            self._folder.mkdir(exist_ok=True)
            with file.open("a", encoding="utf-8") as stream:
                stream.write(f"{json.dumps(line)}\n")
        (self._standing.discard if amount == Spending() else self._standing.add)(number)
        if not self._standing:
            # A start that cost nothing leaves nothing, so that a mended study can take its place.
            with contextlib.suppress(OSError):
                self._file.with_suffix(_BEGUN).unlink()
                self._file.unlink()
                self._folder.rmdir()

    def _files(self) -> list[Path]:
        files = [*self._folder.glob("*.jsonl"), *self._folder.glob(f"*{_BEGUN}")]
        return sorted({file.with_suffix(".jsonl") for file in files})


class _Payment(BaseModel):
    """A line of the ledger. A cost that is NaN or negative would switch budgets off."""

    model: object = None
    number: object = None
    calls: _Amount
    prompt_tokens: _Amount
    answer_tokens: _Amount
    cost: _Amount


def _payments(file: Path) -> dict[str, tuple[str, Spending]]:
    """Each one's model and amount, by its number or else by its line."""
    found = {}
    for index, text in enumerate(read_bytes(file).splitlines() if file.exists() else (), 1):
        place = f"{file}, line {index}"
        try:
            paid = _Payment.model_validate(json.loads(text, parse_int=float))
        except ValidationError:
            raise InputError(f"{place} is not a payment. Mend the line, or remove it.") from None
        except (ValueError, RecursionError):  # a crash tore the line
            continue
        counts = int(paid.calls), int(paid.prompt_tokens), int(paid.answer_tokens)
        key = place if paid.number is None else str(paid.number)
        found[key] = str(paid.model), Spending(*counts, paid.cost)
    return found
