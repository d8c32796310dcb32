"""The options that all plans take, and how their text is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from meanfield.cli import scenario, searches
from meanfield.cli.options import EdgeOptions
from meanfield.cli.output import JsonOption
from meanfield.data.errors import InputError

if TYPE_CHECKING:
    from meanfield.data.graphs.wiring import Wiring


@dataclass(frozen=True)
class Shared(EdgeOptions):
    """Each field is an option of every plan."""

    until: Annotated[int, typer.Option(min=1, help="The round after which a run is judged.")] = 10
    start: scenario.StartOption = None
    clock: scenario.ClockOption = None
    question: scenario.QuestionOption = None
    traits: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A:0.3,B:0.7",
            help="How to deal a trait to agents who lack it. By default, as in the kernel's data.",
        ),
    ] = None
    stubborn: scenario.StubbornOption = None
    run: scenario.RunOption = None
    nodes: scenario.NodesOption = None
    replicas: Annotated[
        int | None, typer.Option(min=1, help="Simulated runs of each design that is reported.")
    ] = None
    seed: Annotated[int, typer.Option(min=0, help="For the search and the simulated runs.")] = 0
    study: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a study that tests the plan.")
    ] = None
    like: Annotated[
        Path | None,
        typer.Option(
            metavar="STUDY|RUN",
            help="Whose model and questions that study has. By default, those of the kernel.",
        ),
    ] = None
    seeds: Annotated[int, typer.Option(min=1, help="That study's runs of each question.")] = 5
    save_graph: searches.SaveGraph = None
    out: scenario.OutOption = None
    plot: scenario.PlotOption = None
    json: JsonOption = False

    def network(self, graph: Path, *, is_linked: bool = True) -> "Wiring":
        return scenario.open_wiring(graph, self.run, self.nodes, self.reading(), is_linked)

    def arguments(self, graph: Path) -> dict[str, Any]:
        """The library's own names for these."""
        plain = ("until", "clock", "question", "replicas", "seed")
        return {name: getattr(self, name) for name in plain} | {
            "start": scenario.parse_start(self.start),
            "stubborn": scenario.usual_stubborn(graph, self.run, self.stubborn),
            "traits": {
                n: _shares(x) for n, x in parse_pairs(self.traits or [], "--traits").items()
            },
        }


def parse_trait(texts: list[str]) -> dict[str, Any]:
    """Each `NAME=VALUE`."""
    return {name: _value(text) for name, text in parse_pairs(texts, "--trait").items()}


def parse_prices(text: str | None) -> dict[str, Any] | None:
    """`decision=60,speaker=9`."""
    if text is None:
        return None
    return {name: _value(x) for name, x in parse_pairs(text.split(","), "--prices").items()}


def parse_pairs(texts: list[str], option: str) -> dict[str, str]:
    """Each `NAME=VALUE`, as text."""
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value or name in pairs:
            raise InputError(f'{option} has "{text}". Give each name once, as NAME=VALUE.')
        pairs[name] = value
    return pairs


def _shares(text: str) -> Any:
    """`A:0.3,B:0.7`, or the one value that all have, which may hold a colon itself."""
    parts = [part.rpartition(":") for part in text.split(",")]
    shares = {_value(level.strip()): _value(share) for level, _, share in parts if level}
    if len(parts) == 1 and [*shares.values()] != [1]:
        return _value(text)
    if len(shares) < len(parts):
        raise InputError(f'--traits has "{text}". Give each value once, as in A:0.3,B:0.7.')
    return shares


def _value(text: str) -> Any:
    """As a table's cell is read, so that it matches what `--nodes` gives."""
    from meanfield.data.tables.cells import parsed

    return parsed(text)
