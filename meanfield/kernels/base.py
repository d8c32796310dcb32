"""What the dynamics may ask of a kernel, and what every kernel can do."""

import abc
import json
import os
import zlib
from collections.abc import Mapping
from typing import Any

import equinox as eqx
from jaxtyping import ArrayLike, Float

from meanfield.data.clocks import ClockName
from meanfield.data.files.json_files import write_json
from meanfield.kernels.options import OptionLogit
from meanfield.kernels.terms import Traits
from meanfield.kernels.tracing import Numbers

NOTES = ("effects", "covariance", "ranges", "provenance")
MALFORMED = 'the kernel\'s "effects" are malformed. Fit it again, or remove them.'
FORMAT = 2
"""It added `options`. A kernel that has none is saved in format 1, which the release opens too."""


def checksum(content: Mapping[str, Any]) -> int:
    """Of a saved kernel's coefficients, to show if they were edited without its options."""
    rules = content, content.get("initial") or {"coefficients": {}}
    numbers = [f"{t} {float(x):.4g}" for rule in rules for t, x in rule["coefficients"].items()]
    return zlib.crc32(" ".join(sorted(numbers)).encode())


class AbstractKernel(eqx.Module):
    """How one agent chooses its next state.

    A batch of kernels is one kernel whose arrays all have a leading axis.

    Attributes:
        kind: Its name in a saved file.
        clock: The clock it was fitted on, which becomes its default.
        initial: The rule for an agent's first answer.
    """

    kind: eqx.AbstractClassVar[str]
    states: eqx.AbstractVar[tuple[str, ...]]
    clock: eqx.AbstractVar[ClockName | None]
    initial: eqx.AbstractVar["AbstractKernel | None"]
    # JSON text, because a static field must be hashable.
    _notes: eqx.AbstractVar[str]

    @abc.abstractmethod
    def probabilities(
        self,
        counts: Float[ArrayLike, "row state"],
        u: ArrayLike = 0.0,
        traits: Traits | None = None,
    ) -> Float[Numbers, "*draw row from to"]:
        """κ: the chance of each next state, for agents who hear `counts` neighbours per state."""

    @abc.abstractmethod
    def numeric_traits(self, traits: Traits) -> dict[str, Any]:
        """The traits this kernel reads, as numbers that `probabilities` accepts under `jit`."""

    @property
    @abc.abstractmethod
    def batch_shape(self) -> tuple[int, ...]:
        """`()` for one kernel and `(draws,)` for a batch."""

    @abc.abstractmethod
    def bare(self) -> "AbstractKernel":
        """The choice rule alone, so that kernels which differ in their notes compile once."""

    @abc.abstractmethod
    def _rule(self) -> dict[str, Any]:
        """The keys of a saved file that belong to this kind, in JSON's types."""

    @property
    def effects(self) -> dict[str, Any] | None:
        """How questions differ from the median question."""
        return self.notes().get("effects")

    @property
    def covariance(self) -> dict[str, Any] | None:
        """Of the estimates, as `{"terms": [...], "matrix": [[...]]}`."""
        return self.notes().get("covariance")

    @property
    def ranges(self) -> dict[str, Any] | None:
        """The `[low, high]` of u and the degree in the data behind the fit, and its `traits`."""
        return self.notes().get("ranges")

    @property
    def provenance(self) -> dict[str, Any] | None:
        """Where the kernel came from."""
        return self.notes().get("provenance")

    @property
    def options(self) -> OptionLogit | None:
        """How the same agents choose among real options, if that was fitted."""
        return None

    def notes(self) -> dict[str, Any]:
        """All that `bare` leaves out, as the constructor's keyword arguments."""
        return {"clock": self.clock, "initial": self.initial, **json.loads(self._notes)}

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes."""
        content = {
            "format": 1 if self.options is None else FORMAT,
            "kind": self.kind,
            "states": list(self.states),
            **self._rule(),
            **self.notes(),
            "initial": None if self.initial is None else self.initial.to_dict(),
        }
        if self.options is not None:
            content["options"] = {"beside": checksum(content)} | self.options.to_dict()
        return {key: value for key, value in content.items() if value is not None}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the kernel as readable JSON, which `meanfield.load` opens."""
        write_json(path, self.to_dict())
