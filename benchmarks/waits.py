"""The commands that people wait for, beside version 0.1, in CPU seconds.

MEANFIELD_RELEASE names the `meanfield` command of an environment that has 0.1.0. With
MEANFIELD_RUNS the debates and attacks are the public logs, and otherwise simulated debates.
"""

import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import networkx as nx

import meanfield as mf
from benchmarks import growth_inputs as inputs
from benchmarks import reading, workload
from benchmarks.measure import Row

_OURS = [sys.executable, "-m", "meanfield.cli"]
# The commands keep the garbage collector out of their imports, and so must this.
_LIBRARIES = "diffrax, networkx, numpyro, pandas, typer"
_IMPORTS = [sys.executable, "-c", f"import gc; gc.disable(); import {_LIBRARIES}; gc.freeze()"]
_LOG = "log.csv --edges complete"


class Wait(NamedTuple):
    """A command, the inputs that it needs, and a command that each version runs before it.

    Attributes:
        faster: The target, in times the release with imports apart. Without one, it is to end
            within a second of the imports.
    """

    prepare: Callable[[Path], None]
    command: str
    faster: int | None = None
    before: str = ""


class Cost(NamedTuple):
    """Targets are judged in CPU seconds, which depend least on the machine's cores and load."""

    cpu: float
    wall: float

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s ({self.wall:.1f} by the clock)"


def _debates(folder: Path) -> None:
    if runs := os.environ.get("MEANFIELD_RUNS"):
        shutil.copy(Path(runs, "debates/answers.csv"), folder / "log.csv")
    else:
        inputs.debates(folder, 545)


def _with_large_network(folder: Path) -> None:
    _debates(folder)
    inputs.network(folder, 10_000)


def _attacks(folder: Path) -> None:
    if runs := os.environ.get("MEANFIELD_RUNS"):
        shutil.copytree(Path(runs, "injection"), folder, dirs_exist_ok=True)


def _ten_states(folder: Path) -> None:
    terms = {"stay": 1, "share": 3, "to=s1": 0.3, "to=s0*u": 1}
    mf.Logit([f"s{i}" for i in range(10)], terms).save(folder / "kernel.json")
    nx.write_graphml(workload.network(100), folder / "graph.graphml")


_SMALL = partial(inputs.network, agents=100)
QUICK = {
    "`fit` on the debates": Wait(_debates, f"fit {_LOG}"),
    "`fit --out` on the debates": Wait(_debates, f"fit {_LOG} --out kernel.json"),
    "`plan size` from that fit": Wait(
        _debates, "plan size kernel.json 3 5 9 --until 5", before=f"fit {_LOG} --out kernel.json"
    ),
    "`forecast` on the debates": Wait(_debates, f"forecast {_LOG} 7 --times 3"),
    "`sweep`, 100 agents": Wait(_SMALL, "sweep kernel.json graph.graphml --u 0:2:201"),
}
LONG = {
    "`report` on the debates": Wait(_debates, f"report {_LOG} --out report", 4),
    "`sweep` of the shelf's flan-t5-base": Wait(_SMALL, "sweep flan-t5-base graph.graphml", 4),
    "`forecast` on 10,000 agents": Wait(
        _with_large_network,
        f"forecast {_LOG} graph.graphml --times 10",
        8,
    ),
    "`forecast` on 10,000 agents, from a saved fit": Wait(
        _with_large_network,
        "forecast kernel.json graph.graphml",
        8,
        before=f"fit {_LOG} --out kernel.json",
    ),
    "`forecast` from a log with attackers": Wait(
        _attacks, "forecast answers.csv.gz 8 --edges edges.csv.gz --times 3", 4
    ),
    "`posterior` on 5,000 debates": Wait(
        partial(inputs.debates, questions=5000), f"posterior {_LOG}", 4
    ),
    "`fit` of 10,000,000 transitions": Wait(
        lambda folder: reading.write_parquet(folder / "log.parquet", 10**7), "fit log.parquet", 4
    ),
    "`sweep` with 10 states": Wait(_ten_states, "sweep kernel.json graph.graphml --u 0:2:201", 10),
    "`plan wire` on 20,000 agents": Wait(
        partial(inputs.network, agents=20_000),
        "plan wire kernel.json graph.graphml --start T=0.3,H=0.3,D=0.4 --u 2",
        10,
    ),
}


def wait(name: str) -> list[Row]:
    """The first use, with nothing compiled, and the second, as if on a new log of that shape."""
    job, release = (QUICK | LONG)[name], shlex.split(os.environ.get("MEANFIELD_RELEASE", ""))
    with tempfile.TemporaryDirectory() as folder:
        job.prepare(Path(folder))
        if not any(Path(folder).iterdir()):
            return [Row(name, "skipped", detail="set MEANFIELD_RUNS to the logs' folder")]
        imports = _cost(_IMPORTS, folder)
        first, again, *same = _uses(_OURS, job, folder)
        old = _uses(release, job, folder) if release else None
    detail = f"first use {first}; imports {imports}"
    detail += "".join(f"; on the same log {one}" for one in same)
    detail += "; version 0.1 {} and {}".format(*old) if old else ""
    if job.faster is None:
        limit = imports.cpu + 1
        return [Row(name, str(again), f"{limit:.1f} s", again.cpu <= limit, detail)]
    if old is None:
        return [Row(name, str(again), detail=f"{detail}; set MEANFIELD_RELEASE to compare")]
    ratio = (old[1].cpu - imports.cpu) / max(again.cpu - imports.cpu, 0.1)
    result = f"{again}, {ratio:.1f}× version 0.1"
    return [Row(name, result, f"{job.faster}×", ratio >= job.faster, detail)]


def _uses(command: list[str], job: Wait, inputs: str) -> list[Cost]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(inputs, folder, dirs_exist_ok=True)
        if job.before:
            _cost([*command, *job.before.split()], folder)
        use = partial(_cost, [*command, *job.command.split()], folder)
        first, draws = use(), [*Path(folder).glob("cache/xla/draws-*")]
        for file in draws:
            file.unlink()
        return [first, use(), *(use() for _ in draws[: not job.before])]


def _cost(command: list[str], folder: str) -> Cost:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    environment = {key: value for key, value in os.environ.items() if "CACHE" not in key}
    environment["MEANFIELD_CACHE"], before = f"{folder}/cache", spent()
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(command)} failed:\n{done.stderr}")
    return Cost(spent() - before, time.perf_counter() - start)
