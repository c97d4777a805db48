"""Weighing what the gripper carries, by how the arm answers its goals.

Eight simulated twins get the same goals as the arm. The first has the constants, the second also a
payload, and each of the others one constant changed by as much as arms differ. A Kalman filter
finds the mix of those changes that explains the readings:

    reading − first twin = Σ share · (other twin − first twin)

The payload's share may change at any time, and the others hardly do.
"""

import numpy as np

from subtick.arm.links import WEIGHT_BEARING
from subtick.arm.plant import Plant
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.jit import kernel

_TRIAL_KG = 0.2
_CHANGES: tuple[dict[str, float], ...] = (  # factors
    {"kp": 0.88, "damping": 0.88, "max_torque": 0.88},
    {"dry": 1.4},
    {"load_share": 0.7},
    {"damping": 1.2},
    {"acceleration": 2.0},
    {"dead_time": 1.4},
)
_SHARES = 1 + len(_CHANGES) * len(WEIGHT_BEARING)
_MISFIT = 0.003  # rad that no mix explains, and that lasts for about a tenth of a second
_WANDER = 0.1, 0.02  # of the payload's share in a second, and of the others
_UNSURE = 0.05  # kg that errors in the constants can still feign


class Scale:
    def __init__(self, constants: Records, ends: Floats, dt: float) -> None:
        """`constants` are `SERVO` records (5,), and `ends` (2, 5) the joints' range in rad."""
        self._twins, self._servos = Plant(2 + len(_CHANGES), dt), np.tile(constants, (8, 1))
        self._servos["low_stop"], self._servos["high_stop"] = ends
        for servos, change in zip(self._servos[2:], _CHANGES, strict=True):
            for name, factor in change.items():
                servos[name] *= factor
        self._shares, self._covariance = np.zeros(_SHARES), np.eye(_SHARES)
        self._encoders = self._twins.blocks["encoder"][0]
        self._steady = 0.0

    @property
    def payload(self) -> float:
        """In kg, as far as it is sure. It stands still while the estimate merely trembles."""
        return min(self._steady, 2 * max(self._steady - _UNSURE, 0.0))

    def start(self, angle: Floats, goal: Floats) -> None:
        """The arm rests at `angle` under `goal`, both (5,) in rad."""
        twins = np.arange(self._twins.arms)
        angles, goals = (np.tile(each, (len(twins), 1)) for each in (angle, goal))
        self._twins.place(twins, self._servos, angles, _TRIAL_KG * (twins == 1), goals)

    def weigh(self, goal: Floats, angle: Floats | None) -> None:
        """Take the `goal` of the last step, and the `angle` that was read after it, if any."""
        self._twins.step(np.broadcast_to(goal, (self._twins.arms, JOINTS)).copy())
        if angle is not None:
            _update(self._shares, self._covariance, self._encoders, angle, self._twins.dt)
            mass, slack = _TRIAL_KG * float(self._shares[0]), _UNSURE / 5
            self._steady = min(max(self._steady, mass - slack), mass + slack)


@kernel
def _update(shares: Floats, covariance: Floats, twins: Floats, angle: Floats, dt: float) -> None:
    """`twins` are (5, 8) in rad. After the payload's, each weight-bearing joint has its shares."""
    for i in range(_SHARES):
        covariance[i, i] += _WANDER[min(i, 1)] ** 2 * dt * (covariance[i, i] < 1)
    slopes, spread, each = np.empty(_SHARES), np.empty(_SHARES), twins.shape[1] - 2
    for n, j in enumerate(WEIGHT_BEARING):
        slopes[:] = 0
        slopes[0] = twins[j, 1] - twins[j, 0]
        for k in range(each):
            slopes[1 + n * each + k] = twins[j, 2 + k] - twins[j, 0]
        miss, variance = angle[j] - twins[j, 0], _MISFIT**2 * 0.1 / dt
        for i in range(_SHARES):
            spread[i] = 0.0
            for k in range(_SHARES):
                spread[i] += covariance[i, k] * slopes[k]
            miss, variance = miss - shares[i] * slopes[i], variance + slopes[i] * spread[i]
        for i in range(_SHARES):
            shares[i] += spread[i] * miss / variance
            for k in range(_SHARES):
                covariance[i, k] -= spread[i] * spread[k] / variance
    shares[0] = max(shares[0], 0.0)  # what bears the arm up, such as the table, is no payload
