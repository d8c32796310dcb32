"""The guard on estimators that cannot let questions differ."""

from collections.abc import Sequence

from meanfield.data.errors import InputError
from meanfield.data.logs import Log
from meanfield.data.notices import ignoring
from meanfield.data.tables import origin
from meanfield.inference.default_terms import default_terms
from meanfield.inference.design import (
    as_terms,
    has_neighbours,
    stored_decisions,
)
from meanfield.inference.logit import fit_logit
from meanfield.inference.questions import question_column, question_labels
from meanfield.kernels.terms import parse

# In units of utility. Probabilities can make an interval as narrow as their rounding.
_NEGLIGIBLE = 0.1


def asks_to_pool(effects: str | None) -> bool:
    """Check the `effects` of an estimator that can only pool."""
    if effects not in ("auto", "none", None):
        raise InputError(
            f'effects is {effects!r}. Here questions cannot differ: give "auto" or None.'
        )
    return effects != "auto"


def reads_neighbours(term: str) -> bool:
    """Whether a term measures conformity."""
    return any(factor.by_state and "heard" in factor.reads for factor in parse(term))


def refuse_false_conformity(
    log: Log, terms: Sequence[str] | None, what: str, *, probabilities: bool
) -> None:
    """Refuse a log in which pooling the questions overstates conformity.

    The judge is a logit with one `share`, fitted both ways. `what` names the estimator.
    """
    counts = [f"n_{state}" for state in log.states] if isinstance(log, Log) else []
    moves = stored_decisions(log, ["question", "run", *counts])[0]
    if not (questions := question_labels(moves)) or not has_neighbours(moves, log.states):
        return
    if terms is None:
        terms = default_terms(log)
    else:
        named = as_terms(terms, log.states)
        alone = [term for term in named if not reads_neighbours(term)]
        if alone == named:
            return
        terms = [*alone, "share"]
    with ignoring():
        pooled, apart = (
            fit_logit(log, terms, effects=effects, probabilities=probabilities).summary()
            for effects in (None, "question")
        )
    if "share" not in pooled.index:
        return
    false, true = pooled.loc["share"], apart["estimate"]["share"]
    if true < min(false["low"], false["estimate"] - _NEGLIGIBLE):
        raise InputError(
            f"{what} pools the {len(questions):,} {question_column(moves)}s of {origin(moves)}, "
            'and that overstates conformity there: a logit\'s "share" is '
            f"{false['estimate']:.2f} if they are pooled, and {true:.2f} if they differ. Fit a "
            "logit, or give the runs of one question. To pool all the same, set effects=None or "
            "--effects none."
        )
