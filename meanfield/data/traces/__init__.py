"""Traces and message histories, as an answers table with its edges and clock.

Every format becomes a list of `Call`s to a model. Those are sorted into runs, agents and turns, and
the replies that each prompt quotes show who hears whom.
"""

from meanfield.data.traces.sources import find_calls
from meanfield.data.traces.table import Trace, read_trace

__all__ = ["Trace", "find_calls", "read_trace"]
