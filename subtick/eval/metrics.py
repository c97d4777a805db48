"""From rollouts to figures."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from subtick.arm.dynamics import tip_position
from subtick.arm.servo import MAX_TORQUE
from subtick.arm.ticks import GOAL_REACH, JOINT_NAMES, JOINTS, MRAD, TICK, Floats, Ticks
from subtick.baselines.gate import HOLD_SPEED, push_side
from subtick.envs.paths import FAMILIES
from subtick.eval.rollout import Rollout
from subtick.jit import kernel


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _mean_square_mrad(values: Floats) -> Floats:
    """(steps, episodes, 5) in rad to (episodes,) in mrad²."""
    return np.mean(np.square(values / MRAD), axis=(0, 2))


@dataclass(frozen=True)
class Scores:
    """Figures of each episode, (episodes,), in a form that pools by averaging."""

    family: NDArray[np.int64]
    joint_squares: Floats  # (episodes, 5) mrad², of the true angle minus the target
    tip_squares: Floats  # mm²
    estimate_squares: Floats  # mrad²
    forecast_squares: Floats  # mrad²
    jitter_squares: Floats  # mrad²
    saturated: Floats  # share of steps and joints
    reversals: Floats  # on holds
    hold_s: Floats  # summed over the joints
    step_us: Floats  # the controller's time a step, per arm of the batch

    @classmethod
    def of(cls, rollout: Rollout) -> "Scores":
        episodes, angle, target = rollout.episodes, rollout.angle, rollout.target
        first, dt = episodes.lead_in, episodes.dt
        offset = rollout.goal * TICK - target[:-1]
        holding = np.abs(np.diff(target, axis=0)) < HOLD_SPEED * dt
        holding &= (episodes.family == list(FAMILIES).index("hold"))[:, None]
        holding[:first] = False
        true_tip, target_tip = (
            tip_position(angles[first + 1 :].reshape(-1, JOINTS)) for angles in (angle, target)
        )
        tip_error = (true_tip - target_tip).reshape(-1, len(episodes), 3)
        gap = np.abs(rollout.goal - rollout.reading[:-1])[first:]
        strongest = MAX_TORQUE / episodes.servos["kp"] + episodes.servos["band"]
        return cls(
            family=episodes.family,
            joint_squares=np.mean(np.square(rollout.error / MRAD), axis=0),
            tip_squares=3 * _mean_square_mrad(tip_error),
            estimate_squares=_mean_square_mrad((rollout.estimate - angle[:-1])[first:]),
            forecast_squares=_mean_square_mrad((rollout.forecast - angle[1:])[first:]),
            jitter_squares=_mean_square_mrad(np.diff(offset, axis=0)[first - 1 :]),
            saturated=np.mean(gap >= np.minimum(strongest / TICK, GOAL_REACH), axis=(0, 2)),
            reversals=_count_reversals(offset, holding, episodes.told["band"].copy()).astype(float),
            hold_s=holding.sum(axis=(0, 2)) * dt,
            step_us=np.full(len(episodes), rollout.seconds * 1e6 / episodes.steps / len(episodes)),
        )

    @classmethod
    def pool(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def squares(self) -> Floats:
        """Each episode's mean squared error in mrad²."""
        return self.joint_squares.mean(axis=1)

    @property
    def rms_mrad(self) -> float:
        return _root_mean(self.squares)

    @property
    def jitter_mrad(self) -> float:
        return _root_mean(self.jitter_squares)

    @property
    def hold_reversals_per_s(self) -> float:
        return float(self.reversals.sum() / max(self.hold_s.sum(), 1e-9))

    def summary(self) -> dict[str, object]:
        families = {name: self.squares[self.family == i] for i, name in enumerate(FAMILIES)}
        by_joint = map(_root_mean, self.joint_squares.T)
        return {
            "episodes": len(self.family),
            "rms_mrad": self.rms_mrad,
            "worst_episode_mrad": float(np.sqrt(self.squares.max())),
            "tip_rms_mm": _root_mean(self.tip_squares),
            "estimate_rms_mrad": _root_mean(self.estimate_squares),
            "forecast_rms_mrad": _root_mean(self.forecast_squares),
            "jitter_mrad": self.jitter_mrad,
            "hold_reversals_per_s": self.hold_reversals_per_s,
            "saturated_share": float(self.saturated.mean()),
            "step_us": float(self.step_us.mean()),
            "joint_rms_mrad": dict(zip(JOINT_NAMES, by_joint, strict=True)),
            "family_rms_mrad": {name: _root_mean(s) for name, s in families.items() if len(s)},
        }


def _root_mean(squares: Floats) -> float:
    return float(np.sqrt(np.mean(squares)))


@kernel
def _count_reversals(offset: Floats, holding: NDArray[np.bool_], band: Floats) -> Ticks:
    """How often goal − target (steps, episodes, 5) changes sides while `holding`."""
    reversals = np.zeros(offset.shape[1], np.int64)
    for episode in range(offset.shape[1]):
        for j in range(JOINTS):
            last = 0.0
            for k in range(len(offset)):
                side = push_side(offset[k, episode, j], band[episode, j])
                reversals[episode] += holding[k, episode, j] and side * last < 0
                last = side if side else last
    return reversals
