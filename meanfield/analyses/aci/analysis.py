"""`aci`: all that a table of groups' scores can say about their collective intelligence."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from meanfield.analyses.aci import measurement
from meanfield.analyses.aci.indicators import INDICATORS, described, has_congruence, regress
from meanfield.analyses.aci.prediction import Forests, grow_forest
from meanfield.analyses.aci.result import Intelligence
from meanfield.analyses.aci.scores import ScoreTable, read_scores
from meanfield.analyses.parts import attempt
from meanfield.data.errors import InputError, at_most, listing, notice, one_of
from meanfield.data.notices import once_each
from meanfield.data.progress import Progress, unwatched
from meanfield.data.tables import Table
from meanfield.inference.newton import threads_for
from meanfield.stats.bootstrap import resamples
from meanfield.stats.correlation import independence_p

_FEWEST_GROUPS, _FEWEST_RESAMPLED, _FEWEST_PAIRS, _AMPLE = 5, 3, 6, 5
_MOST = {"draws": 100_000, "repeats": 1000, "trees": 10_000}
# Each task is held out in turn, so the work grows with the fourth power of their number.
_MOST_TASKS = 200
_MOST_RESAMPLED = 200_000_000


@dataclass(frozen=True)
class AciOptions:
    """The options of `aci`, checked."""

    extraction: str = "ml"
    congruence: str = "zero"
    draws: int = 1000
    repeats: int = 3
    trees: int = 30
    seed: int = 0

    def __post_init__(self) -> None:
        one_of(self.extraction, ("ml", "paper"), "extraction")
        one_of(self.congruence, ("zero", "drop"), "congruence")
        for name, least in {"draws": 20, "repeats": 1, "trees": 1, "seed": 0}.items():
            if not isinstance(given := getattr(self, name), Integral) or given < least:
                raise InputError(f"{name} is {given!r}. Give a whole number of at least {least}.")
        for name, most in _MOST.items():
            at_most(getattr(self, name), most, name.capitalize(), "Ask for fewer.")


def aci(
    table: Table,
    *,
    tasks: str | Iterable[str] | None = None,
    columns: Mapping[str, str] | None = None,
    extraction: str = AciOptions.extraction,
    congruence: str = AciOptions.congruence,
    draws: int = AciOptions.draws,
    repeats: int = AciOptions.repeats,
    trees: int = AciOptions.trees,
    seed: int = AciOptions.seed,
) -> Intelligence:
    """Measure groups' collective intelligence, and test what in their design predicts it.

    Args:
        table: A row for each group and a column for each task, or the run folder of a study of
            groups. docs/aci.md lists the columns that describe a group.
        tasks: The columns of scores. By default, the columns of numbers that look like scores.
        columns: The table's own name for each column that it calls otherwise.
        extraction: Where ACI's weights come from: `"ml"`, the one-factor model, or `"paper"`, the
            first factor of an exploratory analysis.
        congruence: What becomes of a group whose degrees or models are all equal. With `"zero"`
            its skill congruence is 0. With `"drop"`, as in the paper, it is left out of the
            regression and the forests.
        draws: The number of bootstrap resamples.
        repeats: How often the groups are halved, to test predictions for new groups.
        trees: In each random forest.
        seed: Of the resamples, the halves and the forests.

    Returns:
        The factor, each group's ACI and, where the table describes the groups, its predictors.
    """
    options = AciOptions(extraction, congruence, draws, repeats, trees, seed)
    return analyse(read_scores(table, tasks, columns), options)


def analyse(given: ScoreTable, options: AciOptions, progress: Progress = unwatched) -> Intelligence:
    """A part that the scores cannot support is left out, and `missing` says why."""
    scores, rng = given.usable(), np.random.default_rng(options.seed)
    _check_size(scores, given, options.draws)
    with threads_for(len(scores.tasks)):
        found = _measured(scores, options, rng)
        with attempt(found.missing, "indicators"):
            return _explained(found, scores, options, rng, progress)
    return found


class Examined(NamedTuple):
    """A table's scores, with their analysis or else the reason why there is none."""

    scores: ScoreTable
    found: Intelligence | InputError
    notices: list[str]


def examine(
    source: Path,
    options: AciOptions,
    progress: Progress,
    tasks: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Examined:
    """Scores that cannot be analysed are still worth showing."""
    found: Intelligence | InputError
    with once_each() as notices:
        scores = read_scores(source, tasks, columns)
        try:
            found = analyse(scores, options, progress)
        except InputError as error:
            found = error
    return Examined(scores, found, notices)


def _measured(scores: ScoreTable, options: AciOptions, rng: np.random.Generator) -> Intelligence:
    """What the scores alone say."""
    extraction, pairs = options.extraction, len(set(scores.pairs))
    sample = measurement.Resampled.of(scores, resamples(scores.pairs, options.draws, rng))
    correlations, components, statistics = measurement.explore(sample)
    found = Intelligence(
        tasks=tuple(scores.tasks),
        pairs=pairs,
        extraction=extraction,
        mean_correlation=float(statistics.at["mean_correlation", "estimate"]),
        variance_share=float(statistics.at["variance_share", "estimate"]),
        bartlett_p=independence_p(sample.r, pairs),
        statistics=statistics,
        correlations=correlations,
        components=components,
        validity=measurement.validate(sample, extraction),
        _groups=scores.about.join(measurement.score(sample, extraction, scores.about.index)),
    )
    with attempt(found.missing, "confirmatory"):
        fit, loadings, indices = measurement.confirm(sample)
        figures = {name: np.asarray(value).item() for name, value in fit._asdict().items()}
        statistics = pd.concat([statistics, indices])
        found = replace(found, loadings=loadings, statistics=statistics, **figures)
    if len(scores.alone.dropna()) < 2:
        return found
    individuals = measurement.individuals(scores, extraction, options.draws, rng)
    return replace(found, individuals=individuals)


def _explained(
    found: Intelligence,
    scores: ScoreTable,
    options: AciOptions,
    rng: np.random.Generator,
    progress: Progress,
) -> Intelligence:
    """What the groups' designs add."""
    found._groups[list(INDICATORS)] = x = described(scores, options.extraction)[0]
    kept = has_congruence(x) | (options.congruence == "zero")
    if not kept.any():
        raise InputError('No group has a skill congruence, so congruence "drop" leaves none.')
    scores, x, y = scores.among(kept), x[kept], found._groups["aci"].to_numpy()[kept]
    found = replace(found, explained=len(y))
    with attempt(found.missing, "regression"):
        coefficients, r2, left_out = regress(x, y, scores.pairs)
        found = replace(found, regression=coefficients, r2=r2, left_out=left_out)
    with attempt(found.missing, "forests"):
        if (designs := len(set(scores.pairs))) < _FEWEST_PAIRS:
            raise InputError(
                f"Forests need at least {_FEWEST_PAIRS} designs, and there are {designs}, where "
                "groups that differ only in rounds count once. Add groups."
            )
        steps, total = count(1), 1 + 4 * options.repeats + len(scores.tasks)
        grow = partial(grow_forest, seed=options.seed, trees=options.trees)
        forests = Forests(scores, x, options.extraction, grow, lambda: progress(next(steps), total))
        return replace(
            found,
            importances=forests.importances(y),
            new_groups=forests.new_groups(options.repeats, rng),
            new_tasks=forests.new_tasks(resamples(scores.pairs, options.draws, rng), rng),
        )
    return found


def _check_size(scores: ScoreTable, given: ScoreTable, draws: int) -> None:
    groups, tasks, designs = len(scores.groups), len(scores.tasks), len(set(scores.pairs))
    at_most(tasks, _MOST_TASKS, "Tasks", "Average related ones, or name some with --tasks.")
    resampled = draws * (groups + tasks**2)
    at_most(resampled, _MOST_RESAMPLED, "Draws × (groups + tasks²)", "Ask for fewer draws.")
    if groups < (fewest := max(tasks + 2, _FEWEST_GROUPS)) and (tasks or groups < 2):
        raise InputError(
            f"{scores.origin} has too few groups: {groups} with a score on every task, where a "
            f"factor analysis needs at least {fewest}. Add groups, or fill in missing scores."
        )
    if tasks < 2:
        constant = [task for task in given.tasks if task not in scores.tasks]
        raise InputError(
            f"{scores.origin}: the groups differ on "
            + (f"{listing(scores.tasks)} only" if tasks else "no task")
            + (f", since the scores on {listing(constant)} are constant or blank" * bool(constant))
            + ". A common factor needs two tasks that tell groups apart, and a test of it four. "
            "Add tasks that are neither too hard nor too easy."
        )
    if designs < _FEWEST_RESAMPLED:
        raise InputError(
            f"{scores.origin} has too few independent groups: {designs}, where an interval needs "
            f"at least {_FEWEST_RESAMPLED}. Rows of one pair, or that differ only in rounds, count "
            'once. Add groups, or give independent rows their own labels in a column "pair".'
        )
    if designs < _AMPLE * tasks:
        notice(
            f"{designs} independent groups are few for {tasks} tasks, so the loadings and the "
            f"intervals are rough. Aim for at least {_AMPLE * tasks}."
        )
