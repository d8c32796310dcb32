"""Ranking kernels by how well they predict runs that they were not fitted on."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from meanfield.data.errors import InputError, Notice, SolverError, notice, one_of, suggestion
from meanfield.data.logs import Log
from meanfield.data.tables import origin, require
from meanfield.dynamics.arguments import as_whole
from meanfield.inference.design import as_terms, has_neighbours
from meanfield.inference.fit import KINDS, fit
from meanfield.inference.held_out import score_runs, with_runs
from meanfield.inference.situations import deal
from meanfield.kernels.base import AbstractKernel

_UNITS = ("run", "question")


def compare(
    log: Log,
    candidates: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    folds: int = 5,
    hold_out: str = "run",
    terms: Sequence[str] | None = None,
    embeddings: Any = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Rank kernels by the log-likelihood that they give to the answers of held-out runs.

    Args:
        log: From `read_log`.
        candidates: A list, or a mapping from names, of kinds such as `"table"`, keyword arguments
            of `fit`, or fitted kernels. A fitted kernel is scored as it is, so it must come from
            other runs. By default, every kind that suits the log.
        folds: How many parts the runs are dealt into. Each is predicted from the others.
        hold_out: `"question"` keeps a question's runs together, to test on new questions.
        terms: For the candidates that are given by kind.
        embeddings: A vector for each question, for neural kernels.
        seed: Sets the folds.

    Returns:
        A row for each candidate, best first: `loglik` per decision, its `difference` from the
        best, the `std_error` of that, and a `note` with what its fits said. A candidate that
        failed comes last, with the reason as its note.
    """
    folds, seed = as_whole(folds, "folds", 2), as_whole(seed, "seed", 0)
    one_of(hold_out, _UNITS, "hold_out")
    moves = with_runs(log)[0]
    unit = _units(moves, hold_out)
    shared = {"terms": terms if terms is None else as_terms(terms, log.states)}
    named = _named(
        candidates, _usual(log, moves, shared | {"embeddings": embeddings, "seed": seed})
    )
    if unit.nunique() < 2:
        if any(isinstance(candidate, Mapping) for candidate in named.values()):
            raise InputError(
                f"{origin(moves)} has only one {hold_out}, so none can be held out. Add more, or a "
                f'column "{hold_out}" that tells independent parts apart. Kernels that were fitted '
                "on another log can be compared on this one."
            )
        notice(f"{origin(moves)} has only one {hold_out}, so differences have no standard error.")
    fold = deal(unit, folds, np.random.default_rng(seed))

    scores, notes = {}, {}
    for name, candidate in named.items():
        try:
            scores[name], notes[name] = _attempt(candidate, log, unit.index, fold, embeddings)
        except (InputError, SolverError) as error:
            notes[name] = f"Failed: {error}"
    if not scores:
        raise InputError(f'no candidate could be scored. "{name}": {notes[name]}')
    for name in (name for name in named if name not in scores):
        notice(f'The candidate "{name}" is not ranked. {notes[name]}')
    sizes = moves.get("weight", pd.Series(1.0, moves.index)).groupby(moves["run"]).sum()
    table = _ranked(pd.DataFrame(scores).groupby(unit).sum(), sizes.groupby(unit).sum())
    table = table.reindex([*table.index, *(name for name in named if name not in scores)])
    return table.assign(note=pd.Series(notes)).rename_axis("candidate")


def _ranked(scores: pd.DataFrame, sizes: pd.Series) -> pd.DataFrame:
    """From each unit's log-likelihoods [unit, candidate] and number of decisions."""
    total, units = sizes.sum(), len(sizes)
    loglik = (scores.sum() / total).sort_values(ascending=False, kind="stable")
    difference = loglik - loglik.iloc[0]
    behind = scores[loglik.index].sub(scores[loglik.index[0]], axis=0)
    # Paired by unit, so that what makes a run hard for every candidate cancels.
    error = (behind - np.outer(sizes, difference)).std() * np.sqrt(units) / total
    return pd.DataFrame({"loglik": loglik, "difference": difference, "std_error": error})


def _attempt(
    candidate: Any, log: Log, runs: pd.Index, fold: np.ndarray, embeddings: Any
) -> tuple[pd.Series, str]:
    """Each run's log-likelihood, and the notices given on the way."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        if isinstance(candidate, AbstractKernel):
            parts = [score_runs(candidate, log, embeddings=embeddings)]
        else:
            parts, vectors = [], candidate.get("embeddings")
            if candidate.get("kind", "logit") != "logit":
                # Pooling can only cost a candidate its rank, since no kernel is handed out.
                candidate = {"effects": None, **candidate}
            for held in np.unique(fold):
                training, test = (log.select(runs=runs[m]) for m in (fold != held, fold == held))
                kernel = fit(training, **candidate).kernel
                parts.append(score_runs(kernel, test, training=training, embeddings=vectors))
    # Folds say the same things with different numbers in them.
    said: dict[str, str] = {}
    for warning in caught:
        if warning.category is Notice:
            said.setdefault(
                "".join(filter(str.isalpha, str(warning.message))), str(warning.message)
            )
        else:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
    scores = pd.concat(parts)
    if not np.isfinite(scores).all():
        raise SolverError("its chances are not finite. Check its coefficients.")
    return scores, " ".join(said.values())


def _units(moves: pd.DataFrame, hold_out: str) -> pd.Series:
    """What each run is held out with."""
    require(moves, [hold_out], f'hold_out="{hold_out}" needs it.')
    by_run = moves[hold_out].groupby(moves["run"].to_numpy())
    if by_run.nunique().max() > 1:
        raise InputError(
            f'some runs of {origin(moves)} hold several questions. Use hold_out="run".'
        )
    return by_run.first()


def _usual(log: Log, moves: pd.DataFrame, shared: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The arguments of `fit` for each kind that suits the log."""
    states, terms = log.states, shared["terms"]
    is_social = "from" in moves and f"n_{states[0]}" in moves
    random = terms or ["share" if is_social else f"to={states[0]}"]
    own: dict[str, dict[str, Any]] = {"logit": {}}
    are_several = moves.get("question", moves["run"]).nunique() > 1
    if are_several and (terms is None or has_neighbours(moves, states)):
        # The other kinds pool questions, so this is the logit that they extend.
        own["pooled logit"] = {"kind": "logit", "effects": "none"}
    if is_social:
        own["table"] = {"by": (log.manifest or {}).get("traits")}
    if len(states) > 2:
        own["nested"] = {"nests": [list(states[1:])]}
    own["mixed"] = {"random": ["share"] if "share" in random else random[:1]}
    own["neural"] = {}
    usual = {name: {"kind": name} | arguments for name, arguments in own.items()}
    return {
        name: arguments | {key: x for key, x in shared.items() if key in KINDS[arguments["kind"]]}
        for name, arguments in usual.items()
    }


def _named(candidates: Any, usual: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Each candidate by name, as a kernel or as arguments of `fit`."""
    if candidates is None:
        return usual
    if isinstance(candidates, Mapping) and candidates:
        return {name: _candidate(name, given, usual) for name, given in candidates.items()}
    if not isinstance(candidates, list | tuple) or not candidates:
        raise InputError(
            'candidates must be a list, such as ["logit", "table"], or a mapping, such as '
            '{"small": {"terms": ["stay"]}, "mine": kernel}.'
        )
    found = [_candidate(place, given, usual) for place, given in enumerate(candidates)]
    kinds = [one.get("kind", "logit") if isinstance(one, Mapping) else one.kind for one in found]
    names = [g if isinstance(g, str) else kind for g, kind in zip(candidates, kinds, strict=True)]
    return {
        f"{name} {place}" if names.count(name) > 1 else name: one
        for place, (name, one) in enumerate(zip(names, found, strict=True))
    }


def _candidate(name: object, given: Any, usual: dict[str, dict[str, Any]]) -> Any:
    if isinstance(given, str):
        if given not in usual:
            raise InputError(
                f'"{given}" is no kind that suits this log. {suggestion(given, usual)}'
            )
        return usual[given]
    if isinstance(given, Mapping):
        options = list(inspect.signature(fit).parameters)[1:]
        for key in (key for key in given if key not in options):
            raise InputError(
                f'candidate "{name}": fit takes no "{key}". {suggestion(key, options)}'
            )
        return given
    kernel = getattr(given, "kernel", given)
    if not isinstance(kernel, AbstractKernel) or kernel.batch_shape:
        raise InputError(
            f'candidate "{name}" must be a kind, arguments of fit such as {{"terms": [...]}}, or '
            "one fitted kernel."
        )
    return kernel
