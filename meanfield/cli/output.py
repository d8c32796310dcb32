"""What the verbs print: results on stdout, progress on stderr."""

import contextlib
import json
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from meanfield.cli.terminal import Inert
from meanfield.data.shown import shortened, visible

if TYPE_CHECKING:
    import pandas as pd

PATIENCE, _LONGEST_SILENCE = 2.0, 60.0
_A_LIBRARY, _MOST_CONDITIONS = 50, 8

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
# Every row is padded to the longest cell.
_LONGEST_CELL = 250


def print_json(content: object) -> None:
    """Print strict JSON. A DataFrame becomes a list of rows, and NaN or infinity null."""
    print(json.dumps(_plain(content), indent=2, allow_nan=False))


def print_table(frame: "pd.DataFrame", title: str | None = None) -> None:
    """Print a table in full, with its index if that has a name."""
    import pandas as pd

    if title:
        print(title)
    table = _with_named_index(frame).rename(columns=_cell)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(place, table.iloc[:, place].map(_cell))
    if table.empty:
        print("  ".join(map(str, table.columns)))
        return
    style = {"index": False, "na_rep": "-", "float_format": "{:.4g}".format}
    if not (text := table.to_string(**style)).isascii():
        # Measuring each character's width takes three times as long.
        with pd.option_context("display.unicode.east_asian_width", True):
            text = table.to_string(**style)
    print(text)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """Show a bar, moved by calling the yielded function with the work done and the total.

    Where stderr is not a terminal, a line is printed for each tenth of the work, and now and then.
    """
    from rich import progress as bars
    from rich.console import Console

    if not Console(stderr=True).is_interactive:
        with _reminding(description):
            yield _tenths(description)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    bar = bars.Progress(*columns, console=Console(file=sys.__stderr__), redirect_stdout=False)
    with _showing(bar):
        task = bar.add_task(visible(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextlib.contextmanager
def spinner(description: str) -> Iterator[None]:
    """Show that work of unknown length is going on.

    Where stderr is not a terminal, a line is printed once it has taken a while, and now and then.
    """
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    if not Console(stderr=True).is_interactive:
        with _reminding(description):
            yield
        return
    dots, console = Spinner("dots", Text(visible(description))), Console(file=sys.__stderr__)
    with _showing(Live(dots, console=console, transient=True, redirect_stdout=False)):
        yield


@contextlib.contextmanager
def _showing(display: contextlib.AbstractContextManager[object]) -> Iterator[None]:
    """A display draws on the real stderr, and puts in its place one that obeys escape codes."""
    with display, contextlib.redirect_stderr(Inert(sys.stderr, has_bars=True)):
        yield


@contextlib.contextmanager
def _reminding(description: str) -> Iterator[None]:
    ended, stream = threading.Event(), sys.stderr

    def remind() -> None:
        wait, waited, modules = PATIENCE, 0.0, len(sys.modules)
        while not ended.wait(wait):
            waited += wait
            # While libraries load the input is not yet checked, and a fault in it is one line.
            if modules + _A_LIBRARY > (modules := len(sys.modules)):
                print(f"{visible(description)}: {waited:.0f} s so far", file=stream, flush=True)
                wait = min(waited, _LONGEST_SILENCE)
            else:
                wait = min(wait, PATIENCE / 2)

    (reminder := threading.Thread(target=remind, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        reminder.join()


def _tenths(description: str) -> Callable[[float, float], None]:
    shown = -1

    def report(done: float, total: float) -> None:
        nonlocal shown
        tenth = int(10 * done / total) if total else 10
        if tenth > shown:
            shown = tenth
            print(f"{description}: {10 * tenth}%", file=sys.stderr, flush=True)

    return report


def _cell(value: object) -> object:
    return visible(shortened(value, _LONGEST_CELL)) if isinstance(value, str) else value


def _with_named_index(frame: "pd.DataFrame") -> "pd.DataFrame":
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame


def _plain(value: object) -> object:
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        return _plain(_with_named_index(value).to_dict("records"))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def print_check(check: "pd.DataFrame | None") -> None:
    """How well a model reproduced its own log, in each condition's last round."""
    if check is not None and len(check):
        conditions = list(check.columns[: check.columns.get_loc("runs")])
        last = check.groupby(conditions, dropna=False).tail(1)
        title = "\nThe first state's share among free agents, as logged and as the model runs them"
        if len(last) > _MOST_CONDITIONS:
            title += f" (the {_MOST_CONDITIONS} furthest apart, of {len(last)})"
            apart = (last["observed"] - last["predicted"]).abs()
            last = last.loc[apart.nlargest(_MOST_CONDITIONS).index]
        print_table(last.round(3), f"{title}:")
