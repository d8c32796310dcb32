"""Fitting a logit kernel to a log."""

from collections.abc import Sequence
from typing import Any

from meanfield.data.log import Log
from meanfield.inference.cells import Cells
from meanfield.inference.design import design
from meanfield.inference.likelihood import Estimate
from meanfield.inference.pooled import fit_pooled
from meanfield.inference.questions import fit_questions
from meanfield.inference.result import Fit
from meanfield.inference.uncertainty import covariance, report_separation, summarise
from meanfield.kernels.logit import Logit


def fit(
    log: Log,
    terms: Sequence[str] | None = None,
    *,
    effects: str | None = "auto",
    probabilities: bool = True,
) -> Fit:
    """Learn how one agent responds to what it hears, by maximum likelihood.

    Args:
        log: From `read_log`.
        terms: The terms of the utility, such as `["to=T", "stay", "share"]`. By default:
            intercepts, `stay`, `share`, u and a run folder's traits and degrees, as far as the
            log identifies them.
        effects: "question" lets questions differ; "none" or None pools them. "auto" is
            "question" for the default terms and "none" for terms that you name.
        probabilities: Fit to the model's own probabilities where the log has them. If false,
            fit to the answers that were drawn.
    """
    plan = design(log, terms, effects=effects, probabilities=probabilities)
    parts, questions, states = plan.parts, plan.questions, log.states
    estimates, priors = map(list, zip(*map(fit_pooled, parts), strict=True))
    for cells, prior, what in zip(parts, priors, ("transitions", "first answers"), strict=False):
        report_separation(cells, prior, what)
    found = None
    if questions:
        estimates, found = fit_questions(parts, estimates, priors, questions, states)

    kernel = _logit(
        states,
        parts[0],
        estimates[0],
        initial=_logit(states, parts[1], estimates[1]) if len(parts) > 1 else None,
        effects=found,
        **plan.notes(),
    )
    summary = summarise(parts[0], estimates[0], priors[0], found)
    return Fit(kernel, float(estimates[0].loglik / parts[0].worth), summary)


def _logit(states: Sequence[str], cells: Cells, estimate: Estimate, **notes: Any) -> Logit:
    matrix = covariance(cells, estimate)
    return Logit(
        states,
        dict(zip(cells.terms, estimate.coefficients, strict=True)),
        covariance={"terms": list(cells.terms), "matrix": ((matrix + matrix.T) / 2).tolist()},
        **notes,
    )
