"""What the verbs print: results on stdout, progress on stderr."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(content: Any) -> None:
    """Print strict JSON. A DataFrame becomes a list of rows, and NaN or infinity null."""
    print(json.dumps(_plain(content), indent=2, allow_nan=False))


def print_table(frame: "pd.DataFrame", title: str | None = None) -> None:
    """Print a table in full, with its index if that has a name."""
    if title:
        print(title)
    table = _with_named_index(frame)
    if table.empty:
        print("  ".join(map(str, table.columns)))
    else:
        print(table.to_string(index=False, na_rep="-", float_format="{:.4g}".format))


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """Show a bar, moved by calling the yielded function with the work done and the total.

    Where stderr is not a terminal, a line is printed for each tenth of the work instead.
    """
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_interactive:
        yield _tenths(description)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextlib.contextmanager
def spinner(description: str) -> Iterator[None]:
    """Show that work of unknown length is going on. Only a terminal shows it."""
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    console = Console(stderr=True)
    if not console.is_interactive:
        yield
        return
    dots = Spinner("dots", Text(description))
    with Live(dots, console=console, transient=True, redirect_stdout=False):
        yield


def _tenths(description: str) -> Callable[[float, float], None]:
    shown = -1

    def report(done: float, total: float) -> None:
        nonlocal shown
        tenth = int(10 * done / total) if total else 10
        if tenth > shown:
            shown = tenth
            print(f"{description}: {10 * tenth}%", file=sys.stderr, flush=True)

    return report


def _with_named_index(frame: "pd.DataFrame") -> "pd.DataFrame":
    return frame.reset_index() if any(frame.index.names) else frame


def _plain(value: Any) -> Any:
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
