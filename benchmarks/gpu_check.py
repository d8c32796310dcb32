"""Run every path through JAX on the CPU and on the GPU, and compare: `make gpu-check`.

Without a GPU it is a rehearsal, in which the CPU runs the code that is written for one. It needs
no network and no model, and of compiled packages only JAX, NumPy, SciPy and pandas with Arrow.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

# For each device in turn. A path that has not ended by then has failed.
_SECONDS = 285
_BATCH, _REHEARSED_BATCH = 1000, 20


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("words", nargs="*", help="Check only the paths with one of these.")
    words = parser.parse_args().words
    gpu = _python("import jax; d = jax.devices()[0]; print(d.device_kind * (d.platform != 'cpu'))")
    name = gpu.communicate()[0].strip()
    batch = _BATCH if name else _REHEARSED_BATCH
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, side) for side in ("cpu", "gpu")]
        for file in files:
            side = _python(
                f"from benchmarks.gpu_check import run; run({str(file)!r}, {batch}, {words!r})",
                **({"JAX_PLATFORMS": "cpu"} if file.name == "cpu" else {}),
            )
            with suppress(subprocess.TimeoutExpired):
                side.wait(_SECONDS)
            side.kill()
        cpu, other = map(_read, files)
    print(f"{name or 'No GPU, so this is a rehearsal on the CPU'}. Batches of {batch:,}.\n")
    print("| Path | CPU, first and again | GPU, first and again | Faster | Difference | Agrees |")
    print("|---|---|---|---|---|---|")
    rows = [_row(path, cpu.get(path, {}), other.get(path, {})) for path in cpu | other]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    sys.exit(not rows or any(row[-1] != "yes" for row in rows))


def run(file: str, batch: int, words: list[str]) -> None:
    """Append each path's result and times to a file, which so outlives a crash."""
    if importlib.util.find_spec("pydantic") is None:
        # It checks the notes of kernels, and all of these are the library's own.
        sys.modules["meanfield.kernels.notes"] = SimpleNamespace(check_notes=lambda _: None)
    import jax

    from benchmarks.gpu_paths import PATHS
    from meanfield.dynamics import batches

    if Path(file).name == "gpu" and jax.default_backend() == "cpu":
        jax.default_backend = lambda: "gpu"
        # A GPU's blocks are padded to sizes that would take a CPU minutes.
        batches._NUMBERS_PER_ACCELERATOR = 2**21
    warnings.simplefilter("ignore")
    paths = {name: x for name, x in PATHS.items() if not words or any(w in name for w in words)}
    with Path(file).open("w", buffering=1) as out:
        out.writelines(json.dumps([name, {}]) + "\n" for name in paths)
        for name, (job, tolerance) in paths.items():
            found: dict[str, Any] = {"tolerance": tolerance, "seconds": []}
            try:
                for _ in range(2):
                    began = time.perf_counter()
                    found["values"] = np.ravel(job(batch)).tolist()
                    found["seconds"].append(time.perf_counter() - began)
            except Exception as error:  # one path's fault must not hide the others'
                traceback.print_exc()
                found = {"fault": type(error).__name__}
            out.write(json.dumps([name, found]) + "\n")
            print(f"{Path(file).name}: {name}", file=sys.stderr)


def _python(code: str, **environment: str) -> subprocess.Popen[str]:
    own = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, env=os.environ | own | environment, stdout=subprocess.PIPE, text=True
    )


def _read(file: Path) -> dict[str, dict[str, Any]]:
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    return dict(json.loads(line) for line in lines if line.endswith("\n"))


def _row(path: str, cpu: dict[str, Any], gpu: dict[str, Any]) -> list[str]:
    times = [
        "{:.2f} s, {:.3f} s".format(*x["seconds"])
        if "values" in x
        else x.get("fault", "unfinished")
        for x in (cpu, gpu)
    ]
    if "values" not in cpu or "values" not in gpu:
        return [path, *times, "", "", "no"]
    is_alike = len(cpu["values"]) == len(gpu["values"])
    apart = np.abs(np.subtract(cpu["values"], gpu["values"])).max() if is_alike else np.inf
    faster = f"{cpu['seconds'][1] / gpu['seconds'][1]:.2g}×"
    return [path, *times, faster, f"{apart:.0e}", "yes" if apart <= cpu["tolerance"] else "no"]


if __name__ == "__main__":
    main()
