"""Fitting the logit kernel."""

from collections.abc import Sequence

import numpy as np

from meanfield.data.errors import InputError
from meanfield.data.logs import Log
from meanfield.inference.cells import Cells
from meanfield.inference.default_terms import intercepts
from meanfield.inference.design import CollapsedLog, design
from meanfield.inference.few_questions import FEW_QUESTIONS, MUCH_DATA, fit_few
from meanfield.inference.habits import EARLIER, by_term, with_habits
from meanfield.inference.identification import averaging
from meanfield.inference.many_questions import fit_many
from meanfield.inference.pooled import as_logit, fit_pooled, ridge_precision
from meanfield.inference.result import Fit
from meanfield.inference.selection import with_demanded
from meanfield.inference.uncertainty import LogitEstimate, report_separation, summarise
from meanfield.kernels.arguments import floats
from meanfield.kernels.terms import parse

_MOST_RIDGE = 1e20
_PARTS = ("coefficients", "initial")


def fit_logit(
    log: Log,
    terms: Sequence[str] | None = None,
    *,
    effects: str | None = "auto",
    probabilities: bool = True,
    ridge: float = 0.0,
) -> Fit:
    """Fit transitions and first answers by maximum likelihood. The arguments are `fit`'s."""
    if (penalty := floats(ridge)).ndim or not 0 <= penalty <= _MOST_RIDGE:
        raise InputError(f"ridge is {ridge!r}. Give one number from 0 to {_MOST_RIDGE:g}.")
    fixed = effects == "fixed"
    log = with_habits(log, terms, effects)
    plan = design(log, terms, effects="question" if fixed else effects, probabilities=probabilities)
    few, states = plan.are_few, log.states
    if fixed and plan.questions and not few:
        raise InputError(
            f'effects "fixed" needs at most {FEW_QUESTIONS} questions, with probabilities or '
            f'{MUCH_DATA} transitions each. Use "question".'
        )
    plan = with_demanded(plan) if terms is None else plan
    parts, pairs = plan.parts, zip(plan.parts, plan.shrunk, strict=True)
    ridges = [ridge_precision(cells, float(penalty)) + own.means for cells, own in pairs]
    estimates, priors = map(list, zip(*map(fit_pooled, parts, ridges), strict=True))
    needed = [prior - asked for prior, asked in zip(priors, ridges, strict=True)]
    rules = ["transitions", *["first answers"] * plan.has_initial]
    for cells, prior, what in zip(parts, needed, rules, strict=False):
        report_separation(cells, prior, what)

    found, starts = None, [estimate.coefficients for estimate in estimates]
    if few:
        estimates, found = _with_own_coefficients(plan, starts, priors, fixed)
    elif plan.questions:
        estimates, found = _with_effects(plan, starts, priors)
    initial = as_logit(states, parts[1], estimates[1]) if plan.has_initial else None
    kernel = as_logit(
        states, parts[0], estimates[0], initial=initial, effects=found, **plan.notes()
    )
    sampled = len(plan.questions) if few and not fixed else None
    averaged = estimates[0].mapped(averaging(parts[0], shrunk := plan.shrunk[0].means))
    summary = summarise(parts[0], averaged, needed[0], shrunk > 0, sampled)
    loglik = float(estimates[0].loglik / parts[0].worth)
    return Fit(kernel, loglik, summary.drop(index=EARLIER, errors="ignore"))


def _with_own_coefficients(
    plan: CollapsedLog, starts: Sequence[np.ndarray], priors: Sequence[np.ndarray], fixed: bool
) -> tuple[list[LogitEstimate], dict[str, object]]:
    """The median question's estimates and the kernel's `effects`, for few questions."""
    estimates, covariances = [], {}
    own: dict[str, dict[str, dict[str, float]]] = {question: {} for question in plan.questions}
    for i, (name, cells) in enumerate(zip(_PARTS, plan.parts, strict=False)):
        found = fit_few(cells, starts[i], priors[i], plan.shrunk[i].effects, len(plan.questions))
        estimates.append(found.of_these if fixed else found.of_any)
        covariances[name] = found.of_these.note(cells)
        for question, row in zip(plan.questions, found.effects.tolist(), strict=True):
            own[question][name] = by_term(cells, row)
    return estimates, {"kind": "shifts", "questions": own, "covariance": covariances}


def _with_effects(
    plan: CollapsedLog, starts: Sequence[np.ndarray], priors: Sequence[np.ndarray]
) -> tuple[list[LogitEstimate], dict[str, object]]:
    """The same for many questions."""
    found = fit_many(plan.parts, starts, priors, len(plan.questions))
    names = _PARTS[: 1 + plan.has_initial]

    def effect(loadings: np.ndarray, values: np.ndarray) -> dict[str, object]:
        shift = {
            name: dict(zip(_intercepts(cells, plan.log.states), own, strict=True))
            for name, cells, own in zip(names, plan.parts, loadings.tolist(), strict=False)
        }
        return {
            "shift": shift,
            "questions": dict(zip(plan.questions, values.tolist(), strict=True)),
        }

    first, *further = map(effect, np.moveaxis(found.loadings, -1, 0), found.effects.T)
    return found.estimates, {"kind": "ease", **first, **({"further": further} if further else {})}


def _intercepts(cells: Cells, states: Sequence[str]) -> list[str]:
    """The intercepts, spelt as the fitted terms spell them."""
    spelling = {parse(term): term for term in cells.terms}
    return [spelling.get(parse(term), term) for term in intercepts(states)]
