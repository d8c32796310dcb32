"""What every page has in common: filling its template, and writing it over nothing but a page."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

import jinja2
import pandas as pd
from markupsafe import Markup

from meanfield.data.errors import InputError
from meanfield.data.files.drafts import drafting, writing
from meanfield.data.shown import shortened, visible
from meanfield.data.version import VERSION
from meanfield.plots.words import counted, numeral

_SIGNATURE = b'<meta name="generator" content="llm-meanfield">'
_LONGEST_WORD, _LONGEST_TEXT = 120, 2000
_RIGHT_TO_LEFT = r"\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_ITS_END = re.compile(rf"[{_RIGHT_TO_LEFT}](?=[^{_RIGHT_TO_LEFT}a-zA-Z]*([a-zA-Z]|\Z))")


class Saveable(Protocol):
    """All that a page needs of a kernel."""

    def save(self, path: Path) -> None: ...


@dataclass(frozen=True)
class Page:
    """A report that is not yet written.

    Attributes:
        html: The whole page. Its template extends "base.html", which marks it as a report.
        summary: What `--json` prints. Its `findings` map each topic to a sentence or two.
        tables: What `--tables` writes, by the names of the files.
        kernel: Fitted to the log, if one could be: with several clocks, to the runs on the first.
            `meanfield run` saves it.
    """

    html: str
    summary: dict[str, Any]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    kernel: Saveable | None = None


def fill(template: str, source: Path, **values: object) -> str:
    """A page on the log at `source`. Its template escapes whatever it is given.

    `template` is a path within the package, or the name of a shared one in `plots/templates`.
    """
    loaders = [jinja2.PackageLoader("meanfield", folder) for folder in ("plots/templates", "")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        finalize=_fit_to_show,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"numeral": numeral, "counted": counted}
    environment.tests["known"] = pd.notna
    environment.globals["versions"] = f"llm-meanfield {VERSION}, jax {metadata.version('jax')}"
    return environment.get_template(template).render(name=source.resolve().name, **values)


def require_replaceable(out: Path, option: str = "--out") -> None:
    """Fail before the work, if `out` cannot be written or is anything but an earlier report."""
    with writing(out, f"Choose another {option}."):
        if not out.exists():
            folder = next(parent for parent in out.absolute().parents if parent.exists())
            tempfile.TemporaryFile(dir=folder).close()
            return
        if out.is_file():
            with out.open("rb") as file:
                if _SIGNATURE in file.read(512):
                    return
    raise InputError(f"{out} exists and is not a report. Move it, or choose another {option}.")


def write_page(out: Path, page: str, option: str = "--out") -> None:
    """An earlier report survives a failure."""
    with drafting(out, f"Choose another {option}.") as draft:
        draft.write_text(page, encoding="utf-8")


def _fit_to_show(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    # Only ASCII makes a word here, since some scripts put no spaces in a sentence.
    words = re.sub("[!-~]+", lambda word: shortened(word[0], _LONGEST_WORD), value)
    text = visible(shortened(words, _LONGEST_TEXT))
    # Without the mark, a number of ours that follows Hebrew or Arabic would change sides.
    return _ITS_END.sub("\\g<0>\N{LEFT-TO-RIGHT MARK}", text)
