"""The time stepper: one member's path, for any closure's equations on any clock."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from meanfield.data.clocks import Clock
from meanfield.dynamics.closures.base import AbstractEquations, Shares
from meanfield.dynamics.controls import Control, Piecewise
from meanfield.dynamics.setting import BatchMember

if TYPE_CHECKING:
    import diffrax

MAX_STEPS = 2**20
UNFINISHED = (
    f"the solver took {MAX_STEPS:,} steps without reaching the last time. Ask for a shorter "
    "time or a looser tolerance, or find where the network ends up with equilibria."
)

Drift = Callable[[ArrayLike, Shares], Shares]


class Solution(NamedTuple):
    """`by_class` is ρ[time, class, state], or None where a large batch does not keep it.

    `finite` is false if the kernel overflowed, and `finished` if the steps ran out.
    """

    shares: Float[Array, "time state"]
    theta: Float[Array, "time state"]
    by_class: PyTree
    finite: Bool[Array, ""]
    finished: Bool[Array, ""]

    @property
    def solved(self) -> Bool[Array, ""]:
        return self.finite & self.finished


class Stepper(eqx.Module):
    """What the members of a batch share.

    Attributes:
        times: Rising output times.
        control: u(t), which replaces each member's own u.
        slots: In rounds, the output that each round fills, or one past the last.
        forward: Whether derivatives will be taken in forward mode, and not in reverse.
    """

    equations: AbstractEquations
    times: Float[np.ndarray, " time"]
    control: Control | None
    slots: Int[np.ndarray, " round"] | None
    tolerance: Float[np.ndarray, ""]
    forward: bool = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        equations: AbstractEquations,
        clock: Clock,
        times: Float[np.ndarray, " time"],
        tolerance: float,
        control: Control | None = None,
        *,
        forward: bool = False,
    ) -> Self:
        slots = None
        if clock.in_rounds:
            slots = np.full(int(times[-1]) + 1, len(times))
            slots[times.astype(int)] = np.arange(len(times))
        return cls(equations, times, control, slots, np.array(tolerance), forward)

    def u_at(self, t: ArrayLike, member: BatchMember) -> PyTree:
        return member.u if self.control is None else self.control(t)

    def __call__(self, member: BatchMember) -> Solution:
        """ρ at each output time."""
        equations, control = self.equations, self.control
        start = equations.begin(member.start, self.u_at(0.0, member))
        fixed = equations.tabulate(member.kernel, member.u) if control is None else None

        def drift(t: ArrayLike, rho: Shares) -> Shares:
            tables = fixed if control is None else equations.tabulate(member.kernel, control(t))
            return equations.drift(rho, tables)

        # A field that is not finite would have the solver shrink its step to the last one allowed.
        sound = jnp.isfinite(drift(0.0, start)).all()
        if self.slots is None:
            rho, finished = self._flow(drift, start, sound)
        else:
            rho, finished = self._rounds(drift, start, self.slots), jnp.array(True)
        finite = sound & (jnp.isfinite(rho).all() | ~finished)
        # The solver may overshoot 0 within its tolerance. Gradients ignore the correction.
        tidy = jnp.maximum(rho, 0)
        rho = rho + jax.lax.stop_gradient(tidy / tidy.sum(-1, keepdims=True) - rho)
        held = equations.answers(rho)
        shares, theta = (jnp.matmul(x, held) for x in (equations.agent_share, equations.edge_share))
        return Solution(shares, theta, rho, finite, finished)

    def _flow(self, drift: Drift, start: Shares, sound: Array) -> tuple[Array, Array]:
        import diffrax  # here, since it takes a third of a second, and most commands never get here

        # Rates are at most this, so a first step that suits it costs no evaluations to find.
        fastest = jax.lax.stop_gradient(jnp.maximum(self.equations.rate.max(), 1))
        times = jnp.where(sound, self.times, 0)
        reverse = diffrax.RecursiveCheckpointAdjoint(checkpoints=64)
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, rho, _: drift(t, rho)),
            diffrax.Tsit5(),
            t0=0.0,
            t1=times[-1],
            dt0=0.3 / fastest,
            y0=start,
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=self._controller(fastest),
            adjoint=diffrax.ForwardMode() if self.forward else reverse,
            max_steps=MAX_STEPS // 16 if self.forward else MAX_STEPS,
            throw=False,
        )
        return solution.ys, jnp.asarray(solution.result == diffrax.RESULTS.successful)

    def _controller(self, fastest: Array) -> "diffrax.AbstractStepSizeController":
        import diffrax

        if self.forward:
            # At rest the state has no error to control, but its derivatives still need short steps.
            return diffrax.PIDController(rtol=0.0, atol=self.tolerance, dtmax=1.5 / fastest)
        # Steps grow cautiously. One that an error estimate, small by chance, lets grow at once is
        # accurate at its end but not at the output times within it.
        controller = diffrax.PIDController(
            rtol=0.0,
            atol=self.tolerance,
            pcoeff=0.3,
            icoeff=0.3,
            factormax=1.5,
            norm=lambda error: jnp.abs(error).max(),
        )
        if isinstance(self.control, Piecewise):
            return diffrax.ClipStepSizeController(controller, step_ts=self.control.starts)
        return controller

    def _rounds(self, drift: Drift, start: Shares, slots: np.ndarray) -> Array:
        def save(saved: Array, t: Array, rho: Shares) -> Array:
            return saved.at[jnp.asarray(slots)[t]].set(rho, mode="drop")

        empty = jnp.zeros((len(self.times), *start.shape), start.dtype)
        return euler(drift, start, len(slots), save, empty)[1]


def euler(
    change: Drift,
    start: Shares,
    steps: int,
    observe: Callable[[PyTree, Array, Shares], PyTree],
    observed: PyTree,
    *,
    checkpoint: bool = False,
) -> tuple[Shares, PyTree]:
    """ρ after so many steps, and what `observe` has made of ρ before each.

    With `checkpoint`, a reverse pass repeats each step rather than store them all.
    """

    def step(now: tuple[Shares, PyTree], t: Array) -> tuple[tuple[Shares, PyTree], None]:
        rho, observed = now
        return (rho + change(t.astype(float), rho), observe(observed, t, rho)), None

    body = jax.checkpoint(step, prevent_cse=False) if checkpoint else step
    return jax.lax.scan(body, (start, observed), jnp.arange(steps))[0]
