"""The kernels of single questions, from the `effects` that a kernel records.

`notes` has their schema. A *shift* there is `{"coefficients": {term: amount}, "initial": {term:
amount}}`: what to add to the kernel and to its first-answer rule.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeVar, cast

import jax
import numpy as np

from meanfield.data.errors import InputError, suggestion
from meanfield.data.tables.cells import label
from meanfield.kernels.base import MALFORMED, AbstractKernel
from meanfield.kernels.coefficients import AbstractLogit
from meanfield.kernels.logit import Logit
from meanfield.kernels.neural import Neural
from meanfield.kernels.options import OptionLogit
from meanfield.stats.quadrature import representative

Shift = Mapping[str, Mapping[str, Any]]
Kernel = TypeVar("Kernel", bound=AbstractKernel)

_PARTS = ("coefficients", "initial")


def for_question(kernel: Kernel, question: object) -> Kernel:
    """The kernel of one question that it was fitted on. Without effects, all are alike.

    Args:
        kernel: From a fit, or from `load`.
        question: Its label in the log.
    """
    if isinstance(kernel, Neural):
        return cast(Kernel, kernel.for_question(question))
    effects = _checked(kernel)
    if effects is None:
        return kernel
    name, questions = label(question), effects["questions"]
    if name not in questions:
        raise InputError(f'the kernel has no question "{name}". {suggestion(name, questions)}')
    own = _shifted(kernel, questions[name], 1.0) if effects["kind"] == "shifts" else kernel
    for effect in _normal_effects(effects) if effects["kind"] == "ease" else ():
        own = _shifted(own, effect["shift"], effect["questions"].get(name, 0.0))
    if isinstance(own, Logit):
        options = partial(_options_of, kernel, name)
        own = own.with_parameters(own.parameters, **own.notes(), options=options)
    return cast(Kernel, own)


def _options_of(kernel: AbstractKernel, question: str) -> OptionLogit | None:
    return kernel.options and kernel.options.for_question(question)


def over_questions(kernel: Kernel) -> tuple[Kernel, np.ndarray]:
    """A batch of kernels and their weights, which stand for questions like the log's.

    Run the dynamics on each and average the outcomes: a hard question stays hard.

    Args:
        kernel: One kernel, from a fit or from `load`.
    """
    if kernel.batch_shape:
        raise InputError("the kernel is a batch already. Give one kernel.")
    if isinstance(kernel, Neural):
        return cast(tuple[Kernel, np.ndarray], kernel.over_questions())
    effects = _checked(kernel)
    if effects is None:
        return jax.tree.map(lambda x: np.asarray(x)[None], kernel), np.ones(1)
    if effects["kind"] == "ease":
        rule = representative(len(normal := _normal_effects(effects)))
        for effect, values in zip(normal, rule.nodes.T, strict=True):
            kernel = _shifted(kernel, effect["shift"], values)
        return kernel, rule.weights
    shifts = list(effects["questions"].values())
    stacked = {part: _stack([shift.get(part, {}) for shift in shifts]) for part in _PARTS}
    ones = np.ones(len(shifts))
    return _shifted(kernel, stacked, ones), ones / len(shifts)


def check_effects(kernel: AbstractKernel) -> None:
    """Refuse effects from which the kernel of some question could not be made."""
    if kernel.effects is not None and not kernel.batch_shape:
        over_questions(kernel)
    elif not isinstance(kernel, Neural):
        _checked(kernel)


def _normal_effects(effects: dict[str, Any]) -> list[dict[str, Any]]:
    return [effects, *effects.get("further", [])]


def _stack(amounts: list[dict[str, float]]) -> dict[str, np.ndarray]:
    terms = dict.fromkeys(term for one in amounts for term in one)
    return {term: np.array([one.get(term, 0.0) for one in amounts]) for term in terms}


def _shifted(kernel: Any, shift: Shift, times: Any) -> Any:
    """The kernel plus `times` × `shift`, without the effects that this uses up."""

    def moved(logit: AbstractLogit, amounts: Mapping[str, Any], initial: Any) -> AbstractLogit:
        own = logit.parameters
        return logit.with_parameters(
            {term: own.get(term, 0) + times * amounts.get(term, 0) for term in {**own, **amounts}},
            **logit.notes() | {"initial": initial, "effects": None},
        )

    first = kernel.initial and moved(kernel.initial, shift.get("initial", {}), None)
    return moved(kernel, shift.get("coefficients", {}), first)


def _checked(kernel: AbstractKernel) -> dict[str, Any] | None:
    effects = kernel.effects
    parts = filter(None, (kernel, kernel.initial))
    if effects is not None and not all(isinstance(part, AbstractLogit) for part in parts):
        raise InputError('only a kernel with coefficients can have "effects". Remove them.')
    if effects is not None and effects["kind"] == "embedding":
        raise InputError(MALFORMED)
    return effects
