"""What mathematics comes to, and whether two answers agree, by Math-Verify in a child process.

The library limits its time by a signal, which works only on the main thread and cannot stop one
long multiplication. A process can be ended from anywhere, at any point.
"""

import contextlib
import logging
import os
import re
import signal
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from meanfield.data.child import Child, ChildError
from meanfield.data.errors import listing, notice
from meanfield.data.replies.marks import SCALES
from meanfield.data.replies.maths import UNIT

if TYPE_CHECKING:
    from sympy import Basic, Rational

SECONDS = 3.0
_MEMORY = 2 << 30
_PLACES = 30
_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_NUMERAL = re.compile(
    r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?|\.\d+|\d+(?P<comma>,)\d+)", re.ASCII
)
_BASE = re.compile(r"\d_\{?(\d+)")
_STRAY = re.compile(r"[^{]*\}")
_RESTATED = re.compile(r"(.+) \((?:or|i\.e\.,?|=) (.+)\)")
_GLOSSED = re.compile(r"([^()]+) \(([^()]+)\)")
# A scale or a unit, as in 18k and 18h, unless the reference has that letter as a variable.
# 18m could be either, so metres need their space.
_SUFFIX = re.compile(
    r"(?P<amount>.*\d(?= )|-?[\d.,]+)"
    r"(?:(?P<scale>k|M|bn)|(?!m) ?(?P<unit>[mgshLNJWV])(?:(?<= .)\^\{?\d\}?)?)"
)


def _recurring(found: re.Match[str]) -> str:
    whole, fixed, period = found.groups()
    numerator = int(whole + fixed + period) - int(whole + fixed or 0)
    return rf"\frac{{{numerator}}}{{{'9' * len(period)}{'0' * len(fixed)}}}"


_AS_LATEX: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\.$": "",
    r"(\d*)\.(\d*)\\(?:overline|bar)\{(\d+)\}": _recurring,
    r"[⁰¹²³⁴-⁹⁻]+": lambda found: f"^{{{unicodedata.normalize('NFKC', found[0])}}}",
    r"[¼-¾⅐-⅞]": lambda found: f" {unicodedata.normalize('NFKC', found[0])}",
    r"^ ": "",
    r"⁄": "/",
    r"∞": r"\\infty ",
    r"≤": r"\\le ",
    r"≥": r"\\ge ",
    r"(?<!\\)(?:sqrt|√) ?(?:\(([^()]*)\)|(\d+))": r"\\sqrt{\1\2}",
    r"(?<![\\A-Za-z])(?:pi\b|π)": r"\\pi ",
    r"\*\*": "^",
    r"[−–]": "-",
    r"[×·⋅]": r"\\times ",
    r"°": r"^\\circ",
    r"(?<=\d)(?:\{,\}|,\\!|\\,| )(?=\d{3}\b(?!/))": "",
    r"^(-?\d+) (\d+)/(\d+)$": r"\1\\frac{\2}{\3}",
    r"(?<=\d) +(?=\d)": ", ",
    r"^([\d.]+)e([-+]?\d+)$": r"\1E\2",
    # The library would take 2(4) for a mixed number, and add.
    r"(?<![_^])([\d)])\s*(?=(?:\\left)?[(\[])|(\))\s*(?=\d)": r"\1\2\\cdot ",
    r"(?<=\d) ?(?:\\text\{ ?)?(thousand|million|billion|trillion)\}?$": lambda found: (
        rf"\times 10^{{{_POWERS[found[1]]}}}"
    ),
}


def number(text: str) -> str | None:
    """A plain numeral in one spelling, with every digit that matters: "1,200.0" is "1200"."""
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    if not (numeral := _NUMERAL.fullmatch(text)):
        return None
    digits = text.replace(",", "." if numeral["comma"] else "")
    whole, _, fraction = f"{Decimal(digits) or 0:f}".partition(".")
    return f"{whole}.{fraction}".rstrip("0").rstrip(".")


def is_pair(text: str) -> bool:
    """Whether a text is two numbers and a comma, which may also be one with a decimal comma."""
    return bool((numeral := _NUMERAL.fullmatch(text)) and numeral["comma"])


def equivalent(reference: str, answer: str) -> bool:
    """Whether an answer is the same mathematics as the reference."""
    if reference == answer or (number(reference) and number(answer)):
        return reference == answer or number(reference) == number(answer)
    if (gloss := _GLOSSED.fullmatch(answer)) and all(
        equivalent(reference, form) for form in gloss.groups()
    ):
        return True
    if (forms := _RESTATED.fullmatch(answer)) and not _RESTATED.fullmatch(forms[1]):
        return all(equivalent(reference, form) for form in forms.groups())
    if suffixed := _SUFFIX.fullmatch(answer):
        amount, scale, unit = suffixed.groups()
        if (scale or unit)[0] not in re.sub(r"\\[a-z]+", "", reference):
            return equivalent(
                reference, f"{amount} {SCALES[scale[0].lower()]}" if scale else amount
            )
    # The library passes over a numeral's base, and over whatever follows a stray brace.
    bases = {found[1] for text in (reference, answer) if (found := _BASE.search(text))}
    if len(bases) > 1 or any(_STRAY.match(text) for text in (reference, answer)):
        return False
    return bool(_judged("compare", reference, answer))


def value(text: str) -> str:
    """One spelling for all ways to write the same mathematics: a decimal, where that is exact."""
    return number(text) or str(_judged("evaluate", text) or text)


class _Library:
    """The child, which starts when it is first needed and ends with this process."""

    def __init__(self) -> None:
        self._child: Child | None = None
        self._lock = threading.Lock()

    def __call__(self, method: str, *texts: str) -> object:
        with self._lock:
            if self._child is None or not self._child.idle:
                self._child = Child(_Judge, {**os.environ, "PYTHONHASHSEED": "0"})
                # Outside the `try`, so that a child which cannot start is not a wrong answer.
                list(self._child.ask("judge", [("compare", ("1/2", "0.5"), 0)]))
            try:
                (verdicts,) = self._child.ask("judge", [(method, texts, SECONDS)])
            except ChildError:
                notice(f"{listing(texts)}: too costly to work out, so compared only as text.")
                return None
            return verdicts[0]


_judged = lru_cache(maxsize=65_536)(_Library())


class _Judge:
    """The child's side."""

    def __init__(self) -> None:
        import resource

        import math_verify
        import sympy
        from sympy.parsing import sympy_parser

        # Its first use loads modules that need the parser.
        sympy.simplify(sympy.Symbol("x") + 1)
        # SymPy reads a string by evaluating it as Python. Here it may only ever be a numeral.
        sympy_parser.parse_expr = _numeral
        logging.disable()
        with contextlib.suppress(ValueError):  # it is lower already, or this is macOS
            resource.setrlimit(resource.RLIMIT_AS, (_MEMORY, _MEMORY))
        self._library = math_verify

    def judge(
        self, jobs: Sequence[tuple[str, Sequence[str], float]]
    ) -> Iterator[dict[int, object]]:
        for index, (method, texts, seconds) in enumerate(jobs):
            # CPU time, so that a busy machine grades as an idle one. The signal ends the process.
            signal.setitimer(signal.ITIMER_PROF, seconds)
            verdict = getattr(self, method)(*map(self._parsed, texts))
            signal.setitimer(signal.ITIMER_PROF, 0)
            yield {index: verdict}

    def compare(self, first: list["Basic"], second: list["Basic"]) -> bool:
        equal = self._library.verify(
            first, second, allow_set_relation_comp=True, timeout_seconds=None
        )
        return equal and not _tiny_and_apart(first[0], second[0])

    def evaluate(self, parsed: list["Basic"]) -> str | None:
        import sympy

        if not parsed or not isinstance(expression := parsed[0], sympy.Basic):
            return None
        if isinstance(expression, sympy.Eq) and expression.lhs.is_Symbol:
            expression = expression.rhs
        if not isinstance(expression, sympy.Expr):
            return str(expression)
        exact = sympy.expand(expression.doit())
        if exact.is_Rational and 10**_PLACES % exact.q == 0:
            return number(f"{Decimal(f'{exact * 10**_PLACES}e-{_PLACES}'):f}")
        return str(exact)

    def _parsed(self, text: str) -> list["Basic"]:
        # The library's own rule for units would also drop the variable from "2t".
        text = UNIT.sub("", text)
        for pattern, latex in _AS_LATEX.items():
            text = re.sub(pattern, latex, text)
        # LaTeX only: the library's reader of plain expressions evaluates them as Python.
        tidying = self._library.LatexNormalizationConfig(malformed_operators=True, nits=True)
        latex = self._library.LatexExtractionConfig(
            boxed_match_priority=0, normalization_config=tidying
        )
        return self._library.parse(
            rf"\boxed{{{text}}}", [latex], extraction_mode="first_match", parsing_timeout=None
        )


def _numeral(text: str, *_: object, **__: object) -> "Rational":
    """Exactly, so that no rounding makes 0.333333 a third."""
    from sympy import Rational

    return Rational(text)


def _tiny_and_apart(first: "Basic", second: "Basic") -> bool:
    """The library takes a difference below about 1e-15 for zero, however small the numbers."""
    if not all(getattr(each, "is_comparable", False) for each in (first, second)):
        return False
    size = max(abs(first.evalf()), abs(second.evalf()))
    return bool(size < 1e-6 and abs((first - second).evalf()) > 1e-12 * size)
