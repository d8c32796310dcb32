"""What the flips of a sweep mean, in words."""

from collections.abc import Sequence

import numpy as np

from meanfield.plots.words import state_words
from meanfield.steady.flips import Flips, FlipSearch, spread
from meanfield.steady.swept import SweptProcess

NO_GRAPH = (
    "Runs of a network can flip well before its equations do. Finding where needs to know who "
    "hears whom: build the population with Population.from_graph."
)
TOO_SLOW = (
    "Runs of a network can flip well before its equations do. Here they would take long, so none "
    "were made: ask for .flips, or give the command --flips."
)


def flips_in_words(search: FlipSearch) -> str:
    """Whether runs depend on their start, and where each start gives way."""
    process = search.process
    flips = " ".join(_flip(search, to) for to in _worth_telling([search]))
    if process.held_state is not None:
        return flips
    when = process.clock.when(process.until)
    verdict = "No hysteresis was seen in runs of this network."
    if search.hysteresis:
        low, high = (_value(search, x) for x in search.hysteresis)
        verdict = (
            f"Hysteresis: for {process.parameter} from {low} to {high}, where runs of this network "
            f"stand {when} depends on where they start."
        )
    between = " and ".join(process.states[:2])
    others = f" Only a change between {between} counts as a flip." * (len(process.states) > 2)
    return f"{verdict} {flips}{others}"


def draws_in_words(searches: Sequence[FlipSearch], draws: int) -> list[str]:
    """A sentence for each flip, over some of a batch's draws."""
    first, sentences = searches[0], []
    tried = f"{len(searches)} draws" + f" tried of {draws:,}" * (len(searches) < draws)
    for to in _ways(first.process):
        values = np.array([search.crossings[to].value for search in searches])
        found, (start, outcome) = values[np.isfinite(values)], _outcome(first.process, to)
        said = f"{start}, runs flip to {outcome} within this range in {len(found)} of the {tried}"
        if len(found):
            middle, low, high = (_value(first, x) for x in spread(found))
            said += f", at a median {first.process.parameter} of {middle} (from {low} to {high})"
        sentences.append(f"{said}.")
    return sentences


def members_in_words(searches: Sequence[tuple[float, FlipSearch]], label: str) -> list[str]:
    """For each flip, a line for some values of a second parameter, or of the number of agents."""
    process, lines = searches[0][1].process, []
    for to in _worth_telling([search for _, search in searches]):
        start, outcome = _outcome(process, to)
        lines.append(f"{start}, most runs have {outcome} if {_name(process)} is")
        for value, search in searches:
            member = f"{value:,} agents" if label == "agents" else f"{label} = {value:g}"
            lines.append(f"  with {member}: {_place(search, to)}.{_duration(search, to)}")
    return lines


def flip_labels(process: SweptProcess) -> list[str]:
    """What a figure calls the two flips."""
    labels = [words.label for words in state_words(process.states).values()]
    return [f"runs flip to {label}" for label in labels[:2]]


def size_labels(process: SweptProcess) -> tuple[dict[str, str], str]:
    """What a figure against size calls its flips and its axis. A minority has only its own flip."""
    labels = dict(zip(Flips._fields, flip_labels(process), strict=True))
    if process.held_state is None:
        return labels, process.parameter
    own, held = Flips._fields[_ways(process)[0]], state_words(process.states)[process.held_state]
    return {own: labels[own]}, f"share committed to {held.label}"


def _ways(process: SweptProcess) -> tuple[int, int]:
    """The flip that a committed minority pushes for comes first."""
    return (0, 1) if process.held_state in (None, process.states[0]) else (1, 0)


def _worth_telling(searches: Sequence[FlipSearch]) -> list[int]:
    """That a committed minority fails to cause the opposite flip needs no saying."""
    process = searches[0].process
    first, second = _ways(process)
    is_seen = any(np.isfinite(search.crossings[second].value) for search in searches)
    return [first, second] if is_seen or process.held_state is None else [first]


def _outcome(process: SweptProcess, to: int) -> tuple[str, str]:
    answers = [words.many for words in state_words(process.states).values()]
    outcome = f"a majority of {answers[to]} {process.clock.when(process.until)}"
    return f"From a start of all {answers[1 - to]}", outcome


def _name(process: SweptProcess) -> str:
    if process.held_state is None:
        return process.parameter
    return f"the share committed to {state_words(process.states)[process.held_state].one}"


def _flip(search: FlipSearch, to: int) -> str:
    (start, outcome), name = _outcome(search.process, to), _name(search.process)
    if np.isnan((crossing := search.crossings[to]).value):
        most = "have" if crossing.is_above else "lack"
        return f"{start}, most runs {most} {outcome}, wherever {name} is {_span(search)}."
    said = f"{start}, most runs have {outcome} if {name} is {_place(search, to)}."
    return said + _duration(search, to)


def _place(search: FlipSearch, to: int) -> str:
    process, (value, low, high, is_above) = search.process, search.crossings[to]
    if np.isnan(value):
        return f"{'anywhere' if is_above else 'nowhere'} {_span(search)}"
    at, *ends = (_value(search, x) for x in (value, low, high))
    notes = [f"90% interval {ends[0]} to {ends[1]}"] * (ends[0] != ends[1])
    if process.held_state is not None:
        notes.insert(0, f"{round(value * process.agents):,} of the {process.agents:,} agents")
    return f"at {'least' if is_above else 'most'} {at}" + f" ({'; '.join(notes)})" * bool(notes)


def _span(search: FlipSearch) -> str:
    low, high = (_value(search, x) for x in (search.low, search.high))
    return f"from {low} to {high}"


def _duration(search: FlipSearch, to: int) -> str:
    """Only of a minority's own flip. At a flip in any other parameter it takes all the time."""
    process, unit = search.process, search.process.clock.unit
    if process.held_state is None or to != _ways(process)[0]:
        return ""
    time, earliest, latest = search.times[to]
    if np.isnan(time):
        return ""
    return (
        f" Half of the runs then have it by {unit} {time:g}, and 90% of the flips come from "
        f"{unit} {earliest:g} to {latest:g}."
    )


def _value(search: FlipSearch, x: float) -> str:
    """To about a thousandth of the range, since runs place a flip no better."""
    if search.process.held_state is not None:
        return f"{100 * x:.3g}%"
    digits = max(2 - int(np.floor(np.log10(search.high - search.low or 1))), 0)
    return f"{round(x, digits) + 0.0:.10g}"
