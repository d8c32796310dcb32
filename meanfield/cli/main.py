"""The entry point: finds the verbs, and turns errors into one message and an exit status.

A verb is a plain function whose docstring is its help, or a `Typer` of several. It imports JAX,
pandas and other slow libraries only once it is called, so that `--help` answers at once.
"""

import atexit
import gc
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from meanfield.cli.terminal import inert_streams
from meanfield.data.cache import cache_folder
from meanfield.data.errors import InputError, Notice, SolverError, notice
from meanfield.data.version import VERSION

BUILT_IN = (
    *("assess", "report", "fit", "forecast", "plan", "sweep", "posterior", "backtest"),
    *("pool", "aci"),
)
_SECTIONS = {
    "Start here": ("assess", "report", "run"),
    "Learn from a log, forecast and plan": BUILT_IN[2:8],
    "Measure a model": ("collect", "probe", "search"),
    "The papers' systems": ("experiments", "pool", "aci", "build"),
}
PLUG_INS = "meanfield.commands"
# JAX and torch raise no MemoryError.
_NO_MEMORY = re.compile("out of memory|can('t|not) allocate memory", re.IGNORECASE)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line. Exits with 2 for a fault in the input, and 1 for any other failure."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    _configure_jax()
    # JAX makes millions of lasting objects. Checking them often, and again at exit, takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with inert_streams(), warnings.catch_warnings():
        warnings.simplefilter("default", Notice)
        warnings.showwarning = _show_warning
        try:
            _application(arguments)(args=arguments, prog_name="meanfield")
        except KeyboardInterrupt:
            sys.exit(130)
        except Exception as error:
            if (message := _message(error)) is None:
                raise
            print(message, file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)


def _message(error: Exception) -> str | None:
    """What to tell the user, or None for a fault of ours, whose traceback is wanted."""
    if isinstance(error, InputError | SolverError):
        return str(error)
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return "Memory ran out. Ask for less at once, such as fewer agents, replicas or times."
    if isinstance(error, RuntimeError) and "home directory" in str(error):
        return "A path begins with ~, but with no user's home folder. Put ./ before it."
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. Mend that, and run the command again."
    return None


def _verbs() -> dict[str, metadata.EntryPoint]:
    plug_ins = sorted(metadata.entry_points(group=PLUG_INS), key=lambda verb: verb.name)
    built_in = [
        metadata.EntryPoint(name, f"meanfield.cli.{name}:{name}", PLUG_INS) for name in BUILT_IN
    ]
    return {verb.name: verb for verb in (*plug_ins, *built_in)}


class _Verbs(TyperGroup):
    """Lists the verbs in sections, each with the whole of its first sentence."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        left = {name: verb.get_short_help_str(200) for name, verb in self.commands.items()}
        width = max(map(len, left))
        for title, names in (_SECTIONS | {"Other commands": [*left]}).items():
            if rows := [(name.ljust(width), left.pop(name)) for name in names if name in left]:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _application(arguments: Sequence[str]) -> typer.Typer:
    """The command with the verb that was asked for, or else with all of them, to list."""
    application = typer.Typer(
        cls=_Verbs,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    application.callback()(_meanfield)
    verbs = _verbs()
    asked = [name for name in arguments[:1] if name in verbs]
    for name in asked or verbs:
        try:
            verb = verbs[name].load()
        except ImportError as error:
            problem = f'The command "{name}" cannot be loaded: {error}. Reinstall its package.'
            if asked:
                raise InputError(problem) from error
            notice(problem)
            continue
        if isinstance(verb, typer.Typer):
            application.add_typer(verb, name=name)
        else:
            application.command(name)(verb)
    return application


def _print_version(asked: bool) -> None:
    if asked:
        print(f"meanfield {VERSION}")
        raise typer.Exit


def _meanfield(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Assess your LLM agents from their logs, and forecast and plan networks of them.

    \b
    Examples:
      meanfield assess -h              does my debate beat a vote? when should it stop?
      meanfield run --out runs/demo    a real network and its report
      meanfield plan size -h           will more agents or more rounds help?
      meanfield collect -h             what will a study of my model cost?
      meanfield sweep -h               where does my network tip?
      meanfield plan place -h          who gets the good documents?
    """


def _configure_jax() -> None:
    """Have JAX, if a verb imports it, reuse what earlier commands compiled."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_folder() / "xla"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # These versions log two false alarms about the processor for each program that they load.
    if metadata.version("jaxlib") in ("0.10.0", "0.10.1"):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Otherwise JAX takes three quarters of a GPU's memory, which a language model may need.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def _show_warning(
    message: Warning | str, category: type[Warning], *_: object, **__: object
) -> None:
    label = "Note" if issubclass(category, Notice) else category.__name__
    print(f"{label}: {message}", file=sys.stderr)
