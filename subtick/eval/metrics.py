"""From rollouts to figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from subtick.arm.parameters import dead_band, stiffness
from subtick.arm.units import GOAL_REACH, JOINT_NAMES, JOINTS, MRAD, TICK
from subtick.arrays import Floats, Mask
from subtick.envs.episodes import RECORDED
from subtick.envs.paths import FAMILIES
from subtick.eval.holds import score_holds, settled
from subtick.eval.rollout import Rollout
from subtick.eval.trace import tip_of
from subtick.jit import kernel

FAST_TARGET = 2.5  # rad/s; the simulated arm's top speed is not far above
_HOLD_SPEED = 0.005  # rad/s
_CATCH_UP_S = 1.0  # before and after a fast target, in which the error is the motor's too


@dataclass(frozen=True)
class Scores:
    """Sums over the scored steps of each episode, (episodes,), so that they pool by adding."""

    family: NDArray[np.int64]
    steps: Floats
    joint_squares: Floats  # (episodes, 5) mrad², of the true angle minus the target
    trackable_steps: Floats  # away from targets faster than FAST_TARGET
    trackable_squares: Floats  # mrad²; this and those below are means over the joints
    estimate_squares: Floats  # mrad²
    forecast_squares: Floats  # mrad²
    reading_squares: Floats  # mrad²
    accel_squares: Floats  # (mrad/s²)²
    jitter_squares: Floats  # mrad²
    goal_step_squares: Floats  # mrad²
    saturated: Floats
    tip_squares: Floats  # mm²
    reversals: Floats  # of all joints, on holds
    hold_s: Floats  # of all joints
    settled_s: Floats  # (episodes, 5); this and the next three are those of `Holds`
    goal_reversals: Floats
    wander: Floats
    hold_torque: Floats
    peak_force: Floats  # N, of a hand on the tip
    rebound: Floats  # m past the target, against that hand's direction, once it has let go
    controller_s: Floats  # this arm's share of the time that its batch took

    @classmethod
    def of(cls, rollout: Rollout) -> "Scores":
        episodes, angle, target = rollout.episodes, rollout.angle, rollout.target
        step, dt = np.arange(episodes.steps)[:, None], episodes.dt
        scored = (step >= episodes.unscored) & (step < episodes.lengths)

        def squares(values: Floats, counted: Mask = scored) -> Floats:
            """(steps, episodes, n) in rad or m, to (episodes, n) in mrad² or mm²."""
            return np.square(np.where(counted[..., None], values, 0) / MRAD).sum(axis=0)

        def changes(values: Floats) -> Floats:
            return np.diff(values, axis=0, prepend=values[:1])

        error, goal = (angle - target)[1:], rollout.goal * TICK
        offset, speed = goal - target[:-1], np.abs(np.diff(target, axis=0)) / dt
        fast = (speed > FAST_TARGET).any(axis=2)
        trackable = scored & ~maximum_filter1d(fast, 2 * round(_CATCH_UP_S / dt) + 1, axis=0)
        on_hold = scored & np.isin(episodes.family, (list(FAMILIES).index("hold"), RECORDED))
        holding = on_hold[..., None] & (speed < _HOLD_SPEED)
        servos = episodes.servos
        strongest = (servos["max_torque"] / stiffness(servos) + dead_band(servos)) / TICK
        saturated = np.abs(rollout.goal - rollout.reading[:-1]) >= np.minimum(strongest, GOAL_REACH)
        tip_error = tip_of(angle[1:]) - tip_of(target[1:])
        let_go = scored & (episodes.time.T[: len(scored)] >= episodes.world["press_until"])
        rebound = -(tip_error * episodes.world["press_direction"]).sum(axis=2) * let_go
        holds = score_holds(scored & settled(target[:-1], dt), goal, angle[1:], rollout.torque, dt)
        return cls(
            family=episodes.family,
            steps=scored.sum(axis=0),
            joint_squares=squares(error),
            trackable_steps=trackable.sum(axis=0),
            trackable_squares=squares(error, trackable).mean(axis=1),
            estimate_squares=squares(rollout.estimate - angle[:-1]).mean(axis=1),
            forecast_squares=squares(rollout.forecast - angle[1:]).mean(axis=1),
            reading_squares=squares((rollout.reading * TICK - angle)[:-1]).mean(axis=1),
            accel_squares=squares(acceleration(angle, dt)[1:]).mean(axis=1),
            jitter_squares=squares(changes(offset)).mean(axis=1),
            goal_step_squares=squares(changes(goal)).mean(axis=1),
            saturated=(saturated.mean(axis=2) * scored).sum(axis=0),
            tip_squares=squares(tip_error).sum(axis=1),
            reversals=_count_reversals(offset, holding, episodes.nominal["band"].copy()),
            hold_s=holding.sum(axis=(0, 2)) * dt,
            settled_s=holds.seconds,
            goal_reversals=holds.reversals,
            wander=holds.wander,
            hold_torque=holds.torque,
            peak_force=rollout.force.max(axis=0),
            rebound=rebound.max(axis=0),
            controller_s=scored.sum(axis=0) * rollout.seconds / scored.size,
        )

    @classmethod
    def pool(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def squares(self) -> Floats:
        """Each episode's mean squared error in mrad²."""
        return self.joint_squares.mean(axis=1) / self.steps

    @property
    def rms_mrad(self) -> float:
        return _root_mean(self.joint_squares.mean(axis=1), self.steps)

    @property
    def jitter_mrad(self) -> float:
        return _root_mean(self.jitter_squares, self.steps)

    @property
    def hold_reversals_per_s(self) -> float:
        return _mean(self.reversals, self.hold_s)

    @property
    def goal_reversals_per_s(self) -> float:
        """Of one joint, from 3 s into a hold."""
        return _mean(self.goal_reversals, self.settled_s)

    @property
    def wander_mrad(self) -> float:
        """Of the joint that wanders most, as a mean over the episodes with a hold."""
        return _mean(self.wander.max(axis=1), self.settled_s[:, 0] > 0) / MRAD

    @property
    def hold_torque_nm(self) -> float:
        """Of the motor that works hardest, as a mean over the episodes with a hold."""
        return _mean(self.hold_torque.max(axis=1), self.settled_s[:, 0] > 0)

    @property
    def accel_rms(self) -> float:
        """In rad/s²."""
        return _root_mean(self.accel_squares, self.steps) * MRAD

    def summary(self) -> dict[str, Any]:
        steps, squares = self.steps, self.joint_squares.mean(axis=1)
        trackable = _root_mean(self.trackable_squares, self.trackable_steps)
        families = {name: self.family == index for index, name in enumerate(FAMILIES)}
        return {
            "episodes": len(steps),
            "rms_mrad": self.rms_mrad,
            "worst_episode_mrad": float(np.sqrt(self.squares.max())),
            "trackable_rms_mrad": trackable if self.trackable_steps.any() else None,
            "tip_rms_mm": _root_mean(self.tip_squares, steps),
            "estimate_rms_mrad": _if_known(_root_mean(self.estimate_squares, steps)),
            "reading_rms_mrad": _root_mean(self.reading_squares, steps),
            "forecast_rms_mrad": _if_known(_root_mean(self.forecast_squares, steps)),
            "accel_rms": self.accel_rms,
            "jitter_mrad": self.jitter_mrad,
            "goal_step_mrad": _root_mean(self.goal_step_squares, steps),
            "hold_reversals_per_s": self.hold_reversals_per_s,
            "goal_reversals_per_s": self.goal_reversals_per_s,
            "wander_mrad": self.wander_mrad,
            "hold_torque_nm": self.hold_torque_nm,
            "peak_force_n": float(self.peak_force.mean()),
            "rebound_mm": float(1000 * self.rebound.mean()),
            "saturated_share": _mean(self.saturated, steps),
            "step_us": 1e6 * _mean(self.controller_s, steps),
            "joint_rms_mrad": {
                name: _root_mean(self.joint_squares[:, j], steps)
                for j, name in enumerate(JOINT_NAMES)
            },
            "family_rms_mrad": {
                name: _root_mean(squares[chosen], steps[chosen])
                for name, chosen in families.items()
                if chosen.any()
            },
        }


def acceleration(angle: Floats, dt: float) -> Floats:
    """In rad/s² along the first axis, by differences over about 1/30 s at any rate."""
    span = max(round(1 / (30 * dt)), 1)
    padded = np.concatenate([angle[:1].repeat(2 * span, axis=0), angle])
    return (padded[2 * span :] - 2 * padded[span:-span] + padded[: -2 * span]) / (span * dt) ** 2


def _if_known(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


def _mean(sums: Floats, counts: Floats | Mask) -> float:
    return float(sums.sum() / max(counts.sum(), 1e-9))


def _root_mean(sums: Floats, counts: Floats) -> float:
    return math.sqrt(_mean(sums, counts))


@kernel
def _count_reversals(offset: Floats, holding: Mask, band: Floats) -> Floats:
    """How often goal − target (steps, episodes, 5) changes sides while `holding`."""
    reversals = np.zeros(offset.shape[1])
    for episode in range(offset.shape[1]):
        for j in range(JOINTS):
            last = 0.0
            for k in range(len(offset)):
                push = offset[k, episode, j]
                side = np.sign(push) * (abs(push) > max(band[episode, j] / 2, TICK))
                reversals[episode] += holding[k, episode, j] and side * last < 0
                last = side if side else last
    return reversals
