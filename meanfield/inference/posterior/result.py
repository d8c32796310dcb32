"""What `posterior` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, suggestion
from meanfield.data.tables.cells import label
from meanfield.dynamics.arguments import as_whole
from meanfield.inference.habits import EARLIER, by_term
from meanfield.inference.identification import averaging
from meanfield.inference.options.fit import OptionFit
from meanfield.inference.posterior import diagnostics
from meanfield.inference.posterior.chains import Statistics
from meanfield.inference.posterior.checks import Check, check
from meanfield.inference.posterior.draws import Draws
from meanfield.inference.posterior.export import to_arviz
from meanfield.inference.posterior.layout import Layout
from meanfield.kernels.logit import Logit
from meanfield.kernels.options import OptionLogit
from meanfield.stats.intervals import tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DRAWS_IN_A_CHECK = 200


@dataclass(frozen=True, repr=False, eq=False)
class Posterior:
    """The kernels that a log leaves plausible."""

    _layout: Layout
    _draws: Draws
    _statistics: Statistics
    _temper: float
    _options: OptionFit | None = None

    @property
    def options(self) -> OptionLogit | None:
        """For a log of answers, the draws over real options that `forecast` runs."""
        return self._options.sampled() if self._options else None

    @cached_property
    def kernel(self) -> Logit:
        """A batch of kernels, one for each draw, of the median question and model."""
        return self.kernel_for()

    @property
    def questions(self) -> list[str]:
        """The questions that have effects of their own, if any do."""
        return list(self._layout.design.questions)

    @property
    def models(self) -> list[str]:
        """The values of the column `pool` that have coefficients of their own, if any do."""
        return list(self._layout.models)

    @property
    def divergences(self) -> int:
        """How many draws followed a divergence."""
        return int(self._statistics["diverging"].sum())

    def thin(self, draws: int) -> Logit:
        """`kernel` with at most this many draws, evenly spaced, for work that costs per draw."""
        return self.kernel_for(draws=draws)

    def kernel_for(
        self, question: object = None, model: object = None, *, draws: int | None = None
    ) -> Logit:
        """The draws for one of the log's questions or models. What is left out is the median."""
        coefficients = self._of_model(model)
        if question is not None:
            own = self._draws.own[:, _place(question, self.questions, "question")]
            coefficients = coefficients + np.einsum("do,dot->dt", own, self._draws.loadings)
        return self._batch(coefficients, draws, None if question is None else label(question))

    def new_question(
        self, model: object = None, *, draws: int | None = None, seed: int = 0
    ) -> Logit:
        """The draws for a question that the log lacks: each has a fresh question of its own."""
        _require_effects(self.questions, "question")
        shifts = _fresh(self._draws.loadings, seed)
        return self._batch(self._of_model(model) + shifts, draws, "(new)")

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's posterior mean, standard deviation and interval, with `r_hat` and `ess`.

        `question_spread` and `model_spread`, where those differ, are how much: the posterior
        median of the coefficient's standard deviation across them.
        """
        plan = self._layout.design
        terms = plan.parts[0].terms
        values = (
            self._draws.median[:, : len(terms)] @ averaging(plan.parts[0], plan.shrunk[0].means).T
        )
        low, high = np.quantile(values, tails(level), axis=0)
        columns = {"estimate": values.mean(0), "std_error": values.std(0, ddof=1)}
        columns |= {"low": low, "high": high}
        columns |= {"r_hat": diagnostics.r_hat(self._by_chain(values))}
        columns |= {"ess": diagnostics.ess(self._by_chain(values))}
        for group, spreads in self._draws.spreads().items():
            columns[f"{group}_spread"] = np.median(spreads[:, : len(terms)], axis=0)
        return pd.DataFrame(columns, pd.Index(terms, name="term")).drop(EARLIER, errors="ignore")

    def check(self) -> Check:
        """Compare the log with what the draws predict, by round, degree, question and model."""
        return check(self._layout, self._draws, self._spaced(_DRAWS_IN_A_CHECK), self._temper)

    def to_frame(self) -> pd.DataFrame:
        """The summary, with the terms in a column. `kernel.to_frame()` has the draws."""
        return self.summary().reset_index()

    def to_arviz(self) -> Any:
        """The draws and the sampler's statistics: `InferenceData`, or in ArviZ 1 a `DataTree`."""
        return to_arviz(self._layout, self._draws, self._statistics)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """The posterior means with their 95% intervals."""
        from meanfield.plots.coefficients import plot_coefficients

        summary = self.summary()
        columns = (summary[name].to_numpy() for name in ("estimate", "low", "high"))
        return plot_coefficients(list(summary.index), *columns, ax=ax)

    def __repr__(self) -> str:
        about = self._notes["provenance"]
        heading = f"Posterior from {about['transitions']:,.12g} transitions"
        if "prompts" in about:
            heading += f" (the model's probabilities for {about['prompts']:,} prompts)"
        groups = [f"{len(self.questions):,} questions"] if self.questions else []
        groups += [f'{len(self.models)} values of "{self._layout.pool}"'] if self.models else []
        heading += f", for the median of {' and '.join(groups)}" if groups else ""
        heading += f"; {len(self._draws.median):,} draws, {self.divergences:,} divergent"
        formats = {"r_hat": "{:.3f}".format, "ess": "{:.0f}".format}
        table = self.summary().to_string(
            formatters=formats, float_format="{:.4g}".format, index_names=False
        )
        return f"{heading}\n{table}"

    @cached_property
    def _notes(self) -> dict[str, Any]:
        return self._layout.design.notes()

    def _quantities(self) -> tuple[list[str], np.ndarray]:
        """The names and [chain, draw, quantity] values of the coefficients and their spreads."""
        owners = zip(self._layout.cells, ("", " in first answers"), strict=False)
        terms = [f'"{term}"{where}' for cells, where in owners for term in cells.terms]
        names, values = list(terms), [self._draws.median]
        for group, spreads in self._draws.spreads().items():
            varies = np.flatnonzero(spreads.any(0))
            names += [f"the spread across {group}s of {terms[j]}" for j in varies]
            values.append(spreads[:, varies])
        return names, self._by_chain(np.hstack(values))

    def _by_chain(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*self._statistics["diverging"].shape, -1)

    def _spaced(self, draws: int) -> np.ndarray:
        total = len(self._draws.median)
        count = min(as_whole(draws, "draws", 1), total)
        return np.arange(count) * total // count

    def _of_model(self, model: object) -> np.ndarray:
        if model is None:
            return self._draws.median
        return self._draws.median + self._draws.models[:, _place(model, self.models, "model")]

    def _batch(self, coefficients: np.ndarray, draws: int | None, question: str | None) -> Logit:
        """Where questions differ, the provenance says whose draws these are. None is the median."""
        kept = coefficients if draws is None else coefficients[self._spaced(draws)]
        states, cells = self._layout.design.log.states, self._layout.cells
        moves, *firsts = (
            by_term(part, kept[:, own].T)
            for part, own in zip(cells, self._layout.term_slices, strict=True)
        )
        initial = Logit(states, firsts[0]) if self._layout.design.has_initial else None
        about = self._notes["provenance"] | ({"question": question} if self.questions else {})
        return Logit(states, moves, initial=initial, **self._notes | {"provenance": about})


def _fresh(loadings: np.ndarray, seed: int) -> np.ndarray:
    own = np.random.default_rng(as_whole(seed, "seed", 0)).normal(size=loadings.shape[:2])
    return np.einsum("do,dot->dt", own, loadings)


def _place(name: object, known: list[str], group: str) -> int:
    _require_effects(known, group)
    if label(name) not in known:
        raise InputError(f'the log has no {group} "{name}". {suggestion(name, known)}')
    return known.index(label(name))


def _require_effects(known: list[str], group: str) -> None:
    if not known:
        option = {"question": 'effects="question"', "model": 'pool="model"'}[group]
        raise InputError(
            f"this posterior treats all {group}s alike. Use its kernel, or give a log with "
            f"several {group}s and {option}."
        )
