"""A simulated arm in continuous time, with stops, a table, a hand and the servos' protection."""

from collections.abc import Callable

import numpy as np

from subtick.arm.contact import tip_along
from subtick.arm.dynamics import cos_and_sin, tip_position
from subtick.arm.links import JOINT_RANGE
from subtick.arm.parameters import MAX_DUTY, TICK_DUTY, max_accel, stiffness
from subtick.arm.plant import Plant, advance_block, feel_gears, send
from subtick.arm.timing import MAX_SUBSTEP_S, whole_steps
from subtick.arm.units import JOINTS, TICK, to_ticks
from subtick.arrays import Block, Floats, Records, Ticks
from subtick.errors import require_within
from subtick.jit import inline, kernel

REST = np.array([0.0, JOINT_RANGE[1, 0], JOINT_RANGE[2, 1], 1.2, 0.0])  # rad, folded on two stops

_MAX_DEAD_TIME_S = 0.08  # the plant remembers 32 goals, and here it is sent one every substep
_TABLE = 1500.0, 4.0  # N/m and N·s/m, between the gripper and the table

# The firmware's protection. One sample over the first duty starts a count, which runs while the
# duty stays over the second. After this long with so little movement, the output is cut to that.
_STALL_DUTY, _PROTECTED_DUTY, _STALL_S, _STALL_MOVE = 800, 200, 2.0, 50 * TICK
_STALL_BIT = 0b100000
_PROTECTION = np.dtype(
    [(name, float) for name in ("strained_s", "since", "tripped", "usual_torque")]
)
TAPE = np.dtype(
    [
        ("angle", float, JOINTS),  # rad, the truth
        ("goal", float, JOINTS),  # rad
        ("torque", float, JOINTS),  # N·m, of the motors
        ("force", float),  # N, of the table and the hand on the tip
    ]
)


class SimulatedArm:
    """The plant between joint stops. It is also the clock.

    Attributes:
        goal: (5,) ticks, as last sent.
        angle: (5,) rad, the truth.
        stops: (2, 5) rad. Move one to put an obstacle in a joint's way.
        table: the height in m of a table under the gripper, above the base's foot; None for none.
        tape: `TAPE` records, of which each substep fills one as long as they last.
    """

    def __init__(self, servos: Records, payload: float, dt: float, pose: Floats = REST) -> None:
        require_within("a simulated dead time in s", servos["dead_time"].max(), 0, _MAX_DEAD_TIME_S)
        self.plant = Plant(1, dt / whole_steps(dt, MAX_SUBSTEP_S))
        held = self.plant.place(np.arange(1), servos[None], pose[None], np.array([payload]))
        self.goal, self.stops = to_ticks(held[0]), JOINT_RANGE.T.copy()
        self.table: float | None = None
        self.tape = np.zeros(0, TAPE)
        self.angle, self.torque, self._encoder = (
            self.plant.blocks[name][0, :, 0] for name in ("angle", "motor", "encoder")
        )
        self._protection = np.zeros(JOINTS, _PROTECTION)
        self._protection["usual_torque"] = servos["max_torque"]
        self._time, self._steps = 0.0, 0
        self._timer: tuple[float, Callable[[], None]] | None = None

    @property
    def payload(self) -> float:
        """In the gripper, in kg. It may be set."""
        return float(self.plant.blocks["payload"][0, 0])

    @payload.setter
    def payload(self, mass: float) -> None:
        self.plant.blocks["payload"][0, 0] = mass

    @property
    def tip(self) -> Floats:
        """(3,) m, from the base's foot."""
        return tip_position(self.angle[None] + self.plant.get("zero"))[0]

    @property
    def reading(self) -> Ticks:
        """(5,) ticks."""
        return to_ticks(self._encoder)

    @property
    def status(self) -> Ticks:
        """Each servo's Status register."""
        return _STALL_BIT * (self._protection["tripped"] != 0)

    def press(self, direction: Floats, level: float, newton_per_m: float) -> None:
        """Put a springy hand at `level` m along the unit `direction` (3,) in which it pushes.

        A stiffness of zero takes it away.
        """
        block = self.plant.blocks[0]
        block["surface_normal"][:, 0], block["surface_level"][0] = direction, level
        block["surface_stiffness"][0], block["has_surface"] = newton_per_m, 1

    def set_firmware(self, servos: Records) -> None:
        """Take over the P and the acceleration of these `SERVO` records (5,)."""
        block = self.plant.blocks[0]
        block["stiffness"][:, 0], block["max_accel"][:, 0] = stiffness(servos), max_accel(servos)
        block["acceleration"][:, 0] = servos["acceleration"]
        block["has_profile"] |= (servos["acceleration"] > 0).any()

    def perf_counter(self) -> float:
        """The time in s."""
        return self._time

    def call_at(self, due: float, callback: Callable[[], None]) -> None:
        """Set the timer, of which there is one."""
        self._timer = due, callback

    def sleep(self, seconds: float) -> None:
        """Let time pass."""
        end = self._time + seconds
        while self._timer and self._timer[0] <= end:
            (due, callback), self._timer = self._timer, None
            self._run_until(due)
            callback()
        self._run_until(end)

    def _run_until(self, end: float) -> None:
        self._time = max(self._time, end)
        first, self._steps = self._steps, int(self._time / self.plant.dt + 0.5)
        if self._steps > first:
            world = self.stops, -np.inf if self.table is None else self.table, self._protection
            _run(self.plant.blocks, self.goal, *world, self.plant.dt, first, self._steps, self.tape)


@inline
def _protect(b: Block, j: int, guard: Block, h: float) -> None:
    asked = b.stiffness[j, 0] * (b.setpoint[j, 0] - b.angle[j, 0])
    duty = asked / (b.kp[j, 0] * TICK / TICK_DUTY)  # ‰
    counting = abs(duty) > (_PROTECTED_DUTY if guard.strained_s else _STALL_DUTY)
    moved = guard.strained_s and abs(b.angle[j, 0] - guard.since) > _STALL_MOVE
    guard.since = guard.since if guard.strained_s else b.angle[j, 0]
    guard.strained_s = (guard.strained_s + h) * (counting and not moved)
    if guard.strained_s > _STALL_S or guard.tripped * duty < _PROTECTED_DUTY:
        guard.tripped = np.sign(duty) * (guard.strained_s > _STALL_S)
    b.max_torque[j, 0] = guard.usual_torque * (_PROTECTED_DUTY / MAX_DUTY if guard.tripped else 1)


@kernel
def _run(
    blocks: Records,
    goal: Ticks,
    stops: Floats,
    table: float,
    protection: Records,
    h: float,
    first: int,
    end: int,
    tape: Records,
) -> None:
    b, pose = blocks[0], np.empty(JOINTS)
    b.has_stops = 1
    for step in range(first, end):
        for j in range(JOINTS):
            b.low_stop[j, 0], b.high_stop[j, 0] = stops[0, j], stops[1, j]
            pose[j] = b.angle[j, 0] + b.zero[j, 0]
        cos, sin = cos_and_sin(pose)
        (height, lever), rising = tip_along(cos, sin, (0.0, 0.0, 1.0)), 0.0
        for j in range(JOINTS):
            rising += lever[j] * b.speed[j, 0]
        force = max(_TABLE[0] * (table - height) - _TABLE[1] * rising, 0.0) * (table > height)
        for j in range(JOINTS):
            b.push[j, 0], b.contact_torque[j, 0] = force * lever[j], 0.0
            feel_gears(b, j, 0, h)
            send(b, j, 0, goal[j] * TICK, 0.0, h)
            b.setpoint[j, 0] = b.setpoint[j, 0] if b.acceleration[j, 0] else b.acting[1, j, 0]
            _protect(b, j, protection[j], h)
            if step < len(tape):
                row = tape[step]
                row.angle[j], row.goal[j] = b.angle[j, 0], goal[j] * TICK
                row.torque[j], row.force = b.motor[j, 0], force + b.contact_force[0]
        advance_block(b, h, 1)
