"""Four questions that people ask of their own agents, answered from a log."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from meanfield.analyses.parts import attempt
from meanfield.assessment import stopping, wording
from meanfield.assessment.conformity import conformities
from meanfield.assessment.outcomes import Outcomes
from meanfield.assessment.saboteurs import ATTACKED, laggards, saboteurs
from meanfield.assessment.tolerance import tolerances
from meanfield.assessment.votes import votes
from meanfield.data.errors import InputError
from meanfield.data.logs import Log
from meanfield.data.logs.talks import Talks
from meanfield.data.notices import ignoring
from meanfield.data.progress import Progress, unwatched
from meanfield.dynamics.arguments import as_whole
from meanfield.inference.fit import fit
from meanfield.inference.newton import threads_for
from meanfield.kernels.base import AbstractKernel

TABLES = ("vote", "rounds", "stopping", "agents", "tolerance", "conformity")


def assess(log: Log, *, seed: int = 0) -> "Assessment":
    """Does debate beat a vote? When should it stop? Who is sabotaging? Who conforms more?

    Print the result for the answers in words. Each of its tables is made when first asked for.

    Args:
        log: From `read_log`. Questions of accuracy need its `truth`.
        seed: For what is simulated.
    """
    if not isinstance(log, Log):
        raise InputError(f"assess takes a log, not a {type(log).__name__}. Read it with read_log.")
    if log.is_probed:
        raise InputError(
            "assess needs whole debates, and a probe has only single decisions. From a probe, "
            "`forecast` gives the accuracy by round, and `plan size` and `plan tolerance` (in "
            "Python, planning.size and planning.tolerance) say how many agents and rounds to pay "
            "for, and how many saboteurs they bear. For debates, run a study: see docs/studies.md."
        )
    return Assessment(log, as_whole(seed, "seed", 0))


class Assessment:
    """What `assess` returns: tables with an `estimate` and its 95% interval, `low` to `high`.

    Estimates are probabilities, or differences between them. Accuracy is the chance that the right
    answer wins the group's vote. Tables begin with `model` if the log has several.
    """

    def __init__(self, log: Log, seed: int = 0, kernel: AbstractKernel | None = None) -> None:
        if starred := _starred(log):
            log, kernel = replace(log, _rows=log._rows.assign(**starred)), None
        self._talks, self._seed = Talks.of(log), seed
        self._kernels = {None: kernel} if kernel else dict[str | None, AbstractKernel]()
        self._failed: dict[str, str] = {}

    @cached_property
    def vote(self) -> pd.DataFrame:
        """By `agents` and `rounds`: the debate's accuracy less that of a vote at the same cost."""
        self._require_truth("Comparing debate with a vote")
        return self._by_model(
            lambda runs: votes(self._talks, runs, self._outcomes, partial(self._kernel, runs))
        )

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """By `round`: the gain in accuracy over the round before."""
        self._require_truth("The gain of a round")
        return self._by_model(lambda runs: stopping.gains(runs, self._outcomes))

    @cached_property
    def stopping(self) -> pd.DataFrame:
        """By `rule`: its change in accuracy against running every round, and its `calls_saved`.

        With no truth the estimate is blank, and `answers_changed` is the most that it could cost.
        """
        self._require_rounds()
        rules = partial(stopping.rules, outcomes=self._outcomes, has_truth=self._talks.has_truth)
        return self._by_model(rules)

    @cached_property
    def agents(self) -> pd.DataFrame:
        """By `run` and `agent`: the probability that it is a saboteur, `flagged` if above 0.5."""
        table = saboteurs(self._talks, self._seed)
        return table if table["model"].nunique() > 1 else table.drop(columns="model")

    @cached_property
    def tolerance(self) -> pd.DataFrame:
        """By `wiring` and number of `saboteurs`, placed at random: the accuracy, and if `borne`."""
        self._require_truth("The harm that saboteurs do")
        self._require_rounds()
        log, kernel = self._talks.log, self._honest()._kernel
        return self._by_model(lambda runs: tolerances(log, runs, kernel(runs), self._seed))

    @cached_property
    def conformity(self) -> pd.DataFrame:
        """By `trait` and `value`: the rise in the chance of switching when all others disagree.

        A row with an `against` is the difference from that value.
        """
        self._require_rounds()
        with ignoring(), threads_for(0):
            return conformities(self._talks, self._kernel(), self._seed)

    def tables(self, *, progress: Progress = unwatched) -> dict[str, pd.DataFrame]:
        """All those that the log can support, by name."""
        found, names = {}, [name for name in TABLES if name not in self._failed]
        for done, name in enumerate(names, 1):
            with attempt(self._failed, name):
                found[name] = getattr(self, name)
            progress(done, len(names))
        return found

    def findings(self) -> dict[str, wording.Finding]:
        """The four answers in words, under `vote`, `stopping`, `saboteurs` and `conformity`."""
        tables = self.tables()
        if self._talks.has_truth:
            tables["laggards"] = laggards(self._talks)
        return wording.findings(tables, self._failed, is_chat=self._talks.is_chat)

    def __repr__(self) -> str:
        return wording.as_text(self.findings())

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes.of(self._talks)

    def _kernel(self, runs: pd.DataFrame | None = None) -> AbstractKernel:
        """A kernel with real options knows each model. One over states is fitted to each apart."""
        log, whole = self._talks.log, None
        if len(log.states) < 2:
            raise InputError("All answers are right, or all wrong or alike. Log other questions.")
        if whole not in self._kernels:
            self._kernels[whole] = fit(log).kernel
        if runs is None or len(runs) == len(self._talks.runs) or self._kernels[whole].options:
            return self._kernels[whole]
        if (model := runs["model"].iloc[0]) not in self._kernels:
            self._kernels[model] = fit(log.select(runs=runs["name"])).kernel
        return self._kernels[model]

    def _honest(self) -> "Assessment":
        """One that learns nothing from the saboteurs, if there are many and the log marks none."""
        log, flagged = self._talks.log, self.agents["flagged"]
        shares = flagged.groupby(self.agents.get("model", 0 * flagged)).mean()
        if shares.max() <= ATTACKED or log.manifest or log.stubborn:
            return self
        with ignoring():
            options = "role" in log.traits and self._kernel().options
        if options and options.stubborn:
            return self
        # To take only the flagged would miss the saboteurs who won, and make them all seem weak.
        is_drawn = np.random.default_rng(self._seed).random(len(flagged)) < self.agents["estimate"]
        return Assessment(self._talks.holding(is_drawn.to_numpy()), self._seed)

    def _by_model(self, make: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        # Notices of fits and forecasts that the user never asked for would only puzzle.
        with ignoring():
            tables = {model: make(runs) for model, runs in self._talks.runs.groupby("model")}
        table = pd.concat(tables, names=["model"]).reset_index("model", drop=len(tables) == 1)
        if table.empty:
            self._require_rounds()
            raise InputError("The log has no first answers to draw a vote from.")
        return table.reset_index(drop=True)

    def _require_truth(self, what: str) -> None:
        if not self._talks.has_truth:
            raise InputError(
                f'{what} needs the right answers. Give the log a column "truth", or read it with '
                "--truth (or truth=)."
            )

    def _require_rounds(self) -> None:
        if not self._talks.runs["rounds"].any():
            raise InputError("No run goes beyond its first answers. Log a second round.")


def _starred(log: Log) -> dict[str, pd.Series]:
    """The traits that hold a "*", as prompts do, with a look-alike: in a term it joins factors."""
    texts = (name for name in log.traits if name in log._rows and log._rows[name].dtype.kind == "O")
    columns = {name: log._rows[name].astype("str") for name in texts if name != "options"}
    return {
        name: column.str.replace("*", "\u2217")
        for name, column in columns.items()
        if column.str.contains("*", regex=False).any()
    }
