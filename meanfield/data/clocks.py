"""The three schedules by which agents take turns."""

from typing import Literal, get_args

from meanfield.data.errors import InputError, notice, suggestion

Clock = Literal["node", "edge", "rounds"]
CLOCKS: tuple[Clock, ...] = get_args(Clock)


def as_clock(name: object) -> Clock:
    """Check a clock's name."""
    for clock in CLOCKS:
        if name == clock:
            return clock
    raise InputError(f'clock "{name}" is unknown. {suggestion(name, CLOCKS)}')


def choose_clock(asked: str | None, own: Clock | None) -> Clock:
    """The clock asked for, else the kernel's own, else `node`."""
    if asked is None:
        return own or "node"
    clock = as_clock(asked)
    if own is not None and clock != own:
        heard = " On the edge clock an agent hears one speaker at a time."
        notice(
            f'The kernel was fitted on the "{own}" clock but is run on "{clock}".'
            + (heard if "edge" in (own, clock) else "")
        )
    return clock
