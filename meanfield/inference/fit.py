"""Fitting a kernel to a log."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from meanfield.data.errors import InputError, one_of
from meanfield.data.logs import Log
from meanfield.inference.conformity import refuse_false_conformity
from meanfield.inference.options.fit import OptionFit
from meanfield.inference.result import Fit
from meanfield.kernels.entries import as_traits
from meanfield.kernels.logit import Logit

# What each kind takes besides the log and `probabilities`. `fit_KIND` is in the module `KIND`.
KINDS = {
    "logit": ("terms", "effects", "ridge"),
    "table": ("by",),
    "nested": ("terms", "nests"),
    "mixed": ("terms", "random"),
    "neural": ("terms", "embeddings", "seed"),
}
_NEEDED = {
    "nests": 'nests=[["H", "D"]] or --nest H,D',
    "random": 'random=["share"] or --random share',
}


def fit(
    log: Log,
    terms: Sequence[str] | None = None,
    *,
    effects: str | None = "auto",
    probabilities: bool = True,
    ridge: float | None = None,
    kind: str = "logit",
    by: Sequence[str] | None = None,
    nests: Mapping[str, Sequence[str]] | Sequence[Sequence[str]] | None = None,
    random: Sequence[str] | None = None,
    embeddings: Any = None,
    seed: int | None = None,
) -> Fit:
    """Learn how one agent responds to what it hears, by maximum likelihood.

    Args:
        log: From `read_log`.
        terms: The terms of the utility, such as `["to=T", "stay", "share"]`. By default:
            intercepts, `stay`, `share`, u and a run folder's traits, and any further terms that
            the log demands. Where a log has the answers themselves, its kernel then has `options`.
        effects: "question" lets a logit's questions differ; "none" or None pools them. "auto"
            is "question", except for terms that you name on a log with no neighbours. "fixed" is
            "question" with errors that hold for the log's own questions, and not for others.
            The other kinds pool, so with "auto" they refuse a log if that overstates conformity.
        probabilities: Fit to the model's own probabilities where the log has them. If false,
            fit to the answers that were drawn, as `options` always are.
        ridge: A logit's penalty: ridge/2 × Σ (coefficient × its term's typical size)², over all
            terms but the intercepts.
        kind: "logit", "table", "nested", "mixed" or "neural".
        by: The traits that a table tells apart.
        nests: A nested logit's groups of similar states.
        random: The terms whose coefficients differ between agents in a mixed logit.
        embeddings: A vector for each question, which a neural kernel takes as an input.
        seed: For a neural kernel's training.
    """
    one_of(kind, KINDS, "kind")
    options = {"terms": terms, "ridge": ridge, "by": by, "nests": nests, "random": random}
    options |= {"embeddings": embeddings, "seed": seed}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if kind == "logit" or effects not in ("auto", "none", None):
        given["effects"] = effects
    _check_options(kind, given)
    is_apart = kind == "logit" or not {"question", "run"}.isdisjoint(as_traits(by, ()))
    if effects == "auto" and not is_apart:
        what = f'a fit of kind "{kind}"'
        refuse_false_conformity(log, terms, what, probabilities=probabilities)
    fitter = getattr(import_module(f"meanfield.inference.{kind}"), f"fit_{kind}")
    own = OptionFit.of(log) if given == {"effects": "auto"} and isinstance(log, Log) else None
    if own is None:
        return fitter(log, probabilities=probabilities, **given)
    free = log.holding(own.traits.stubborn.get("traits", {}))
    found: Fit = fitter(free, probabilities=probabilities, **given)
    notes = found.kernel.notes() | {"options": own.sampled}
    kernel = Logit(log.states, found.kernel.coefficients, **notes)
    return replace(found, kernel=kernel)


def _check_options(kind: str, given: Mapping[str, Any]) -> None:
    for name in given:
        if name not in KINDS[kind]:
            owner = next(other for other, names in KINDS.items() if name in names)
            raise InputError(
                f'a fit of kind "{kind}" takes no {name}. Leave it out, or set kind="{owner}".'
            )
    for name in set(KINDS[kind]) & set(_NEEDED) - set(given):
        raise InputError(f'a fit of kind "{kind}" needs {name}, as in {_NEEDED[name]}.')
