"""Fitting a mixed logit by maximum likelihood, with the draws integrated out by quadrature."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from meanfield.data.errors import InputError, at_most, notice, suggestion
from meanfield.data.logs import Log
from meanfield.inference.cells import Cells, collapse, summing
from meanfield.inference.design import CollapsedLog, as_terms, cells_of, decisions, design
from meanfield.inference.extended import Extension
from meanfield.inference.identification import is_redundant
from meanfield.inference.marginal import Marginal
from meanfield.inference.result import Fit
from meanfield.inference.selection import with_demanded
from meanfield.kernels.mixed import Mixed
from meanfield.kernels.terms import parse

_MOST_NODES = 2048
_MOST_JOINT = 250_000_000
_CLEAR_SD = 0.5  # in units of utility
_ACCURACY = 1e-3
"""In log-likelihood, of which a standard error is worth 0.5."""


def fit_mixed(
    log: Log,
    terms: Sequence[str] | None = None,
    *,
    random: str | Sequence[str],
    probabilities: bool = True,
) -> Fit:
    """Fit a mean for each term and a standard deviation for those in `random`, pooling questions.

    An agent keeps its draw through a run, if the log has `agent`. Otherwise each row has its own.

    Args:
        log, terms: As for `fit`.
        random: The terms whose coefficients are normal across agents.
        probabilities: As for `fit`, but only where each row has its own draw.
    """
    moves = decisions(log)[0]
    who = [column for column in ("run", "agent") if column in moves]
    is_panel = "agent" in moves and moves.duplicated(who).any()
    plan = design(log, terms, effects="none", probabilities=probabilities)
    if is_panel and plan.parts[0].prompts is not None:
        notice(
            "A mixed logit is fitted to the answers that were drawn, since it compares each "
            "agent's consistency with that of chance. Pass probabilities=False to say so."
        )
        drawn = cells_of(moves, plan.parts[0].terms, log.states, [], probabilities=False)
        plan = replace(plan, parts=[drawn, *plan.parts[1:]])
    plan = with_demanded(plan) if terms is None else plan
    cells, places = plan.parts[0], _places(random, plan)
    units, clusters = _agents(plan, who) if is_panel else _rows(cells)
    logit, size, scales = Extension.of(plan, len(places)), len(cells.terms), cells.scales()[places]
    terms_moved = [np.arange(size), *np.array(places)[:, None]]
    loglik = Marginal.of([units], terms_moved, clusters.sum(0))
    x = loglik.maximum(np.append(logit.coefficients, 0.5 / scales), logit.prior, 0.25 * cells.worth)
    loglik, x = _refined(loglik, x, logit, scales)

    held = np.abs(x[size:]) * scales < 1e-2
    for term in np.array(cells.terms)[places][held]:
        notice(f'Agents do not differ in "{term}" in this log: its sd is 0, and has no error.')
    x[size:] = np.abs(x[size:]) * ~held
    top, scores = loglik.with_scores(x)
    sd = dict.fromkeys((cells.terms[place] for place in places), 0)
    form = Mixed(log.states, dict.fromkeys(cells.terms, 0), sd=sd)
    return logit.result(form, x, top, clusters @ scores, least=0, held=held.tolist())


def _refined(
    loglik: Marginal, x: np.ndarray, logit: Extension, scales: np.ndarray
) -> tuple[Marginal, np.ndarray]:
    """A rule that is accurate at the maximum, and that maximum."""
    accuracy = _ACCURACY * logit.cells.worth
    # A negative sd is a positive one with the draws mirrored.
    x = np.append(x[: len(logit.coefficients)], np.abs(x[len(logit.coefficients) :]))
    loglik = loglik.refined(x, accuracy, _MOST_NODES)
    what, mend = "Agents × quadrature nodes", "Make fewer terms random, or fit fewer runs."
    at_most(len(loglik.counts) * len(loglik.rule.nodes), _MOST_JOINT, what, mend)
    # Newton's method squares its error, so a step that gains the accuracy's root lands within it.
    # Not so near an sd of 0, where the likelihood is flat.
    is_flat = (x[len(logit.coefficients) :] * scales).min() < _CLEAR_SD
    tolerance = logit.tolerance if is_flat else _ACCURACY**0.5 * logit.cells.worth
    x = loglik.maximum(x, logit.prior, tolerance)
    if (error := loglik.error(x)) > 100 * accuracy:
        notice(
            "The mixed logit's log-likelihood is accurate only to about "
            f"{error / logit.cells.worth:.2g}. Make fewer terms random."
        )
    return loglik, x


def _rows(cells: Cells) -> tuple[Cells, sparse.csr_array]:
    """Each kind of single decision as a group, and how many of it each cluster made."""
    cell, state = np.nonzero(cells.chosen)
    chosen, group = np.eye(cells.chosen.shape[1])[state], np.arange(len(cell))
    units = replace(cells, situation=cells.situation[cell], chosen=chosen, question=group)
    return units, cells.clusters[:, np.flatnonzero(cells.chosen)]


def _agents(plan: CollapsedLog, who: list[str]) -> tuple[Cells, sparse.csr_array]:
    """Each agent's decisions in a run as a group, and which run holds each."""
    moves, terms = plan.moves, plan.parts[0].terms
    agent = moves.groupby(who, sort=False).ngroup().to_numpy()
    units = collapse(moves, terms, plan.log.states, question=agent, probabilities=False)
    first = moves.iloc[np.unique(agent, return_index=True)[1]]
    run = first["run"].factorize()[0] if "run" in first else np.zeros(len(first), int)
    return units, summing(run, run.max() + 1)


def _places(random: str | Sequence[str], plan: CollapsedLog) -> list[int]:
    """Where each of the terms in `random` stands among those that are fitted."""
    cells = plan.parts[0]
    if not isinstance(random, str) and not (np.iterable(random) and len(random := list(random))):
        raise InputError(f'random is {random!r}. Give a list of terms, such as ["share"].')
    known, places = [sorted(map(str, parse(term))) for term in cells.terms], []
    for term in as_terms([random] if isinstance(random, str) else random, plan.log.states):
        if (factors := sorted(map(str, parse(term)))) not in known:
            raise InputError(
                f'random names "{term}", which is not among the terms. '
                + suggestion(term, cells.terms)
            )
        places.append(known.index(factors))
        if is_redundant(cells)[places[-1]]:
            raise InputError(f'random names "{term}", which this log cannot fit. Leave it out.')
    return places
