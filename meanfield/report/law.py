"""A fit's coefficients in plain words."""

from dataclasses import dataclass

from meanfield.data.cells import label
from meanfield.data.log import Log
from meanfield.inference.result import Fit
from meanfield.kernels.effects import over_questions
from meanfield.kernels.terms import Factor, parse

_STAY = Factor("stay")
_RAISES = "raises", "lowers"


@dataclass(frozen=True)
class Effect:
    """One coefficient, its 95% interval, and what it means.

    Attributes:
        is_settled: Whether the interval excludes 0.
        is_separated: Whether only a prior keeps the estimate finite.
        questions: The least and greatest of the questions' own estimates, if they have them.
    """

    term: str
    meaning: str
    estimate: float
    low: float
    high: float
    is_settled: bool
    is_separated: bool
    questions: tuple[float, float] | None


def effects(fit: Fit, log: Log) -> list[Effect]:
    """Each of the default terms as a sentence, which claims a direction only if it is settled."""
    kernel, found = fit.kernel, []
    has_own = kernel.effects is not None and kernel.effects["kind"] == "shifts"
    own = over_questions(kernel)[0].coefficients
    terms = [set(parse(term)) for term in kernel.coefficients]
    for term, row in fit.summary().iterrows():
        subject, (up, down), rest = _claim(parse(term), terms, log)
        is_settled = bool(row["low"] > 0 or row["high"] < 0)
        if is_settled:
            verb = up if row["estimate"] > 0 else down
            meaning = f"{subject[0].upper()}{subject[1:]} {verb} {rest}."
        else:
            meaning = f"It is not settled whether {subject} {up} or {down} {rest}."
        span = (own[term].min(), own[term].max()) if has_own else None
        numbers = row["estimate"], row["low"], row["high"]
        is_separated = bool(row.get("separated", False))
        found.append(Effect(term, meaning, *numbers, is_settled, is_separated, span))
    return found


def _claim(
    factors: tuple[Factor, ...], terms: list[set[Factor]], log: Log
) -> tuple[str, tuple[str, str], str]:
    """A subject, its verbs for a positive and a negative coefficient, and the rest."""
    baseline = log.states[-1]
    match factors:
        case [("share", _)]:
            return (
                "hearing an answer from more of its neighbours",
                _RAISES,
                "an agent's odds of giving it",
            )
        case [("stay", _)]:
            by_state = any(_STAY in term and len(term) > 1 for term in terms)
            held = baseline if by_state else "an answer"
            return f"already holding {held}", _RAISES, "the odds of giving it again"
        case [("to", state)]:
            verbs = "favour", "disfavour"
            return "agents", verbs, f"{state} against {baseline} when every other term is 0"
        case [("to", state), ("stay", _)]:
            verbs = "cling more", "cling less"
            return "agents", verbs, f"to {state} than to {baseline}"
        case [("to", state), factor]:
            rest = f"the odds of {state} against {baseline}"
            return _cause(factor, log), _RAISES, rest + _condition(factors, terms, log)
        case [("to", state), factor, ("u", _)]:
            return _cause(factor, log), _RAISES, f"the effect of u on {state} against {baseline}"
    return f"a higher {'*'.join(map(str, factors))}", _RAISES, "the odds of an answer"


def _cause(factor: Factor, log: Log) -> str:
    if factor.name == "log_degree":
        return "hearing more neighbours"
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
