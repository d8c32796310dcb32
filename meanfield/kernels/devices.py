"""Which device computes. Long chains of tiny steps stay on the CPU, even beside a GPU."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import jax


def chosen_device() -> Any:
    """What `jax.default_device` has set, or None."""
    chosen = jax.config.values["jax_default_device"]
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str) else chosen


def is_on_cpu() -> bool:
    """Whether work that begins now is done by a CPU."""
    chosen = chosen_device()
    return (chosen.platform if chosen else jax.default_backend()) == "cpu"


@contextlib.contextmanager
def on_cpu(wanted: bool = True) -> Iterator[None]:
    """Compute on the CPU in this thread, unless `JAX_PLATFORMS` leaves it out.

    A GPU takes longer to start a tiny step than a CPU to finish it. It also adds in no fixed
    order, from which a sampler would make other draws for the same seed.
    """
    device = chosen_device()
    if wanted and not is_on_cpu():
        with contextlib.suppress(RuntimeError):
            device = jax.local_devices(backend="cpu")[0]
    with jax.default_device(device):
        yield


def compiler_options(platform: str, *, is_large: bool = False) -> dict[str, int | str]:
    """For a CPU. Only a program that `is_large` has each operation shared out among the cores.

    XLA would share out steps of five microseconds, and handing one over takes forty.
    """
    options: dict[str, int | str] = {}
    if platform == "cpu" and not is_large:
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    # XLA refuses an option that it does not know, so the rest are for the version that was
    # measured. The first two halve the time to compile.
    if platform == "cpu" and jax.__version__.startswith("0.10."):
        options |= {"xla_cpu_use_fusion_emitters": False, "xla_llvm_disable_expensive_passes": True}
        options["xla_cpu_prefer_vector_width"] = 512
    return options


def compiled(function: Callable[..., Any], *, static: tuple[str, ...] = ()) -> Any:
    """`jax.jit` with those options, for the device in use. It cannot be called under another."""
    return _compiled(function, static, "cpu" if is_on_cpu() else "other")


@cache
def _compiled(function: Callable[..., Any], static: tuple[str, ...], platform: str) -> Any:
    return jax.jit(function, static_argnames=static, compiler_options=compiler_options(platform))
