"""How agents respond: a fit's coefficients in plain words."""

from dataclasses import dataclass

import numpy as np

from meanfield.analyses.conformity import Conformity, conformity
from meanfield.data.logs import Log
from meanfield.data.tables.cells import label
from meanfield.inference.result import Fit
from meanfield.kernels.effects import over_questions
from meanfield.kernels.terms import Factor, parse
from meanfield.plots.words import state_words

_RAISES = "raises", "lowers"


@dataclass(frozen=True)
class Coefficient:
    """One term's estimate, its 95% interval, and what it means.

    Attributes:
        is_settled: Whether the interval excludes 0.
        is_separated: Whether only a prior keeps the estimate finite.
        questions: The least and greatest of the questions' own estimates, if they have them.
        conformity: For `share`, the same in points of probability. Its interval holds the other
            coefficients at their estimates.
    """

    term: str
    meaning: str
    estimate: float
    low: float
    high: float
    is_settled: bool
    is_separated: bool
    questions: tuple[float, float] | None
    conformity: Conformity | None


def explain(fit: Fit, log: Log) -> list[Coefficient]:
    """Each of the main terms as a sentence, which claims a direction only if it is settled."""
    kernel, found = fit.kernel, []
    has_own = kernel.effects is not None and kernel.effects["kind"] == "shifts"
    by_question = over_questions(kernel)[0] if has_own else None
    summary = fit.summary()
    is_shrunk = summary.get("shrunk", np.zeros(len(summary), bool))
    main = summary[~is_shrunk]
    terms, finer = ([set(parse(t)) for t in own.index] for own in (main, summary[is_shrunk]))
    for term, row in main.iterrows():
        subject, (up, down), rest = _claim(parse(term), terms, log)
        estimate, low, high = values = row[["estimate", "low", "high"]].to_numpy(float)
        points, is_settled = None, bool(low > 0 or high < 0)
        if term == "share":
            own = _range(conformity(by_question, log)) if by_question else None
            middle, least, most = conformity(kernel.bare().replace({term: values}), log)
            points = Conformity(middle, least, most, own)
            # Terms in the number heard can outweigh it.
            is_settled &= bool(middle * estimate > 0)
        if is_settled:
            meaning = f"{subject[0].upper()}{subject[1:]} {up if estimate > 0 else down} {rest}."
        else:
            meaning = f"It is not settled whether {subject} {up} or {down} {rest}."
        if any(set(parse(term)) < other for other in finer):
            meaning += " Finer terms of the kernel modify this."
        span = _range(by_question.coefficients[term]) if by_question else None
        flags = is_settled, bool(row.get("separated", False))
        found.append(Coefficient(term, meaning, estimate, low, high, *flags, span, points))
    return found


def _range(values: np.ndarray) -> tuple[float, float]:
    return values.min(), values.max()


def _claim(
    factors: tuple[Factor, ...], terms: list[set[Factor]], log: Log
) -> tuple[str, tuple[str, str], str]:
    """A subject, its verbs for a positive and a negative coefficient, and the rest."""
    words = state_words(log.states)
    baseline = words[log.states[-1]].one
    to = next((words[str(level)].one for name, level in factors if name == "to"), None)
    match factors:
        case [("share", _)]:
            subject = "hearing an answer from more of its neighbours"
            return subject, _RAISES, "an agent's odds of giving it"
        case [("stay", _)]:
            return "already holding an answer", _RAISES, "the odds of giving it again"
        case [("to", _)]:
            verbs = "favour", "disfavour"
            return "agents", verbs, f"{to} against {baseline} when every other term is 0"
        case [("to", _), factor]:
            rest = f"the odds of {to} against {baseline}"
            return _cause(factor, log), _RAISES, rest + _condition(factors, terms, log)
        case [("to", _), factor, ("u", _)]:
            return _cause(factor, log), _RAISES, f"the effect of u on {to} against {baseline}"
    return f"a higher {'*'.join(map(str, factors))}", _RAISES, "the odds of an answer"


def _cause(factor: Factor, log: Log) -> str:
    if factor.level is None:
        return f"a higher {factor.name}"
    return f"having {factor.name} “{factor.level}” rather than {_reference(factor, log)}"


def _condition(factors: tuple[Factor, ...], terms: list[set[Factor]], log: Log) -> str:
    """Where an effect holds, if other terms modify it."""
    others = [factor for term in terms if set(factors) < term for factor in term - set(factors)]
    places = dict.fromkeys(f"{other.name} is {_reference(other, log)}" for other in others)
    return f", where {' and '.join(places)}" if places else ""


def _reference(factor: Factor, log: Log) -> str:
    """The value at which a factor adds nothing."""
    if factor.level is None:
        return "0"
    return f"“{min(map(label, log.transitions[factor.name].dropna().unique()))}”"
