"""What `subtick tune` minimises: the error, and a price on each way of buying accuracy with wear.

    cost = log RMS error + Σ weight · log(figure / limit), for each figure over its limit

Beside the suites that are asked for, every controller meets odd arms and long holds, and where
actions are rough also steps. Each limit leaves a margin to those of `subtick desk`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.constants import ConstantsSource, as_records
from subtick.arm.parameters import ACCELERATION_UNIT
from subtick.arm.units import JOINTS, MRAD
from subtick.arrays import Floats
from subtick.baselines.tuning import is_ideal
from subtick.control.controller import Controller
from subtick.controllers import make_controller
from subtick.envs import variations as vary
from subtick.envs.draws import Draws
from subtick.envs.episodes import Episodes
from subtick.envs.suites import Suite
from subtick.eval.metrics import Scores, acceleration
from subtick.eval.rollout import Rollout, run_episodes
from subtick.rms import rms


class Limit(NamedTuple):
    most: float
    weight: float

    def price(self, figures: ArrayLike) -> float:
        return self.weight * float(np.log(np.maximum(np.divide(figures, self.most), 1)).mean())


JITTER = Limit(11.5, 3.0)  # mrad, on smooth paths
HUNTING = Limit(0.2, 0.1)  # times a second that a joint's goal changes sides of a still target
ROUGH_ACCELERATION = Limit(1.45, 1.0)  # over `direct`'s, on noisy or single actions
RATTLE = Limit(
    1.5, 0.25
)  # rad/s² there beyond twice `direct`'s, in an episode's worst joint and 1.5 s
ODD_ACCELERATION = Limit(1.7, 0.5)  # over `direct`'s, on each odd arm
RINGING = Limit(5.0, 0.3)  # the same for ideal servos, whose odd arms are odder
ODD_ERROR = Limit(0.05, 0.1)  # over `direct`'s, on each odd arm
REVERSALS = Limit(0.1, 0.5)  # of each joint's goal in a second, from 3 s into a hold
WANDER = Limit(4 * MRAD, 0.2)  # of each joint beyond `direct`'s, in that time
HOLD_TORQUE = Limit(0.6, 1.0)  # N·m of each joint beyond `direct`'s, in that time
OVERSHOOT = Limit(10 * MRAD, 0.15)  # of each step

# A jump, a flick, and a move that stops dead: rad, and the s that they take.
_STEPS = np.array([(0.8, 0.001), (0.21, 0.1), (0.6, 0.4)])


class Judgement(NamedTuple):
    cost: float
    rms_mrad: float  # the geometric mean over the suites


class Objective:
    """Judges controllers on the episodes of `draws`, or a part of them where that tells enough."""

    def __init__(
        self, suites: Sequence[Suite], constants: ConstantsSource, rate_hz: float, draws: Draws
    ) -> None:
        def draw(suite: Suite, share: float = 1, path_s: float | None = None) -> Episodes:
            some = draws[np.arange(len(draws)) < share * len(draws)]
            return suite.draw(some, rate_hz, constants, path_s)

        # On a rough suite, the actions rule the error.
        rough = [_rough(draw(suite, 1e-9)) for suite in suites]
        share = 1 if all(rough) else 1 / 4
        self.batches = [draw(s, share if r else 1) for s, r in zip(suites, rough, strict=True)]
        ideal = is_ideal(as_records(constants))
        base, odd = ("drift", _untold) if ideal else ("lerobot", _odd_in_turn)
        # A faster loop shakes an arm more readily, and has accuracy to spare.
        self._odd_limit = RINGING if ideal else ODD_ACCELERATION
        self._odd_limit = self._odd_limit._replace(weight=self._odd_limit.weight * rate_hz / 30)
        self.odd = draw(Suite(base, path="multisine", variations=[odd]), 1 / 3, 4)
        self.holds = draw(Suite(base, variations=[vary.long_holds]), 1 / 6, 5.5)
        self.steps = draw(Suite(base, variations=[sudden_steps]), 1 / 3, 1) if any(rough) else None

        direct = make_controller("direct", constants, rate_hz)
        self._plain_odd, self._plain_holds = _score(direct, self.odd), _score(direct, self.holds)
        self._plain = [_shaking(_run(direct, b)) if _rough(b) else None for b in self.batches]

    def __call__(self, controller: Controller) -> Judgement:
        rollouts = [_run(controller, batch) for batch in self.batches]
        scores = [*map(Scores.of, rollouts)]
        errors = np.log([each.rms_mrad for each in scores])
        cost = np.average(errors, weights=[len(batch) for batch in self.batches])
        for rollout, ours, usual in zip(rollouts, scores, self._plain, strict=True):
            if usual is None:
                cost += JITTER.price(ours.jitter_mrad) + HUNTING.price(ours.hold_reversals_per_s)
            else:
                shaking = _shaking(rollout)
                cost += ROUGH_ACCELERATION.price(rms(shaking) / (rms(usual) + 1e-9))
                cost += RATTLE.price((shaking - 2 * usual).max(axis=(0, 2)))

        ours, plain = _score(controller, self.odd), self._plain_odd
        cost += self._odd_limit.price(np.sqrt(ours.accel_squares / plain.accel_squares))
        cost += ODD_ERROR.price(np.sqrt(ours.squares / plain.squares))
        ours, plain = _score(controller, self.holds), self._plain_holds
        cost += REVERSALS.price(ours.goal_reversals / ours.settled_s)
        cost += WANDER.price(ours.wander - plain.wander)
        cost += HOLD_TORQUE.price(ours.hold_torque - plain.hold_torque)
        if self.steps:
            cost += OVERSHOOT.price(overshoots(controller, self.steps))
        return Judgement(float(cost), float(np.exp(errors.mean())))


def overshoots(controller: Controller, episodes: Episodes) -> Floats:
    """How far in rad the moving joint of each episode passes its target and where it ends."""
    rollout = _run(controller, episodes)
    way = np.sign(rollout.target[-1] - rollout.target[0])
    beyond = ((rollout.angle - rollout.target[-1]) * way).sum(axis=-1)
    return beyond.max(axis=0) - beyond[-1].clip(min=0)


def sudden_steps(episodes: Episodes, draws: Draws) -> None:
    """One joint moves suddenly toward the middle of its range, with no preview."""
    size, seconds = _STEPS[draws.turn % len(_STEPS)].T[..., None]
    start, moving = episodes.targets[:, :1], draws.turn[:, None, None] % JOINTS == range(JOINTS)
    moved = size * np.clip(episodes.time / seconds, 0, 1)
    episodes.targets[:] = start - np.sign(start) * moving * moved[..., None]
    episodes.preview_s = episodes.world["payload"] = 0


def _odd_in_turn(episodes: Episodes, draws: Draws) -> None:
    for index, kind in enumerate(vary.ODD_ARMS.values()):
        vary.some(episodes, draws, draws.turn % len(vary.ODD_ARMS) == index, kind)


def _untold(episodes: Episodes, draws: Draws) -> None:
    """For an ideal servo: kp doubled, kp halved, or LeRobot's limit on the acceleration."""
    servos, case = episodes.servos, draws.turn[:, None] % 3
    servos["kp"] = episodes.nominal["kp"] * np.choose(case, [2, 0.5, 1])
    servos["acceleration"] = np.where(case == 2, 39 / ACCELERATION_UNIT, servos["acceleration"])


def _rough(episodes: Episodes) -> bool:
    return episodes.rows == 1 or bool(episodes.world["action_noise"].any())


def _shaking(rollout: Rollout) -> Floats:
    """Each joint's RMS acceleration in rad/s², in stretches of about 1.5 s."""
    squares, dt = acceleration(rollout.angle, rollout.episodes.dt) ** 2, rollout.episodes.dt
    stretches = np.array_split(squares, max(round(len(squares) * dt / 1.5), 1))
    return np.sqrt([each.mean(axis=0) for each in stretches])


def _run(controller: Controller, episodes: Episodes) -> Rollout:
    return run_episodes(controller, episodes, "fast", observe=False)


def _score(controller: Controller, episodes: Episodes) -> Scores:
    return Scores.of(_run(controller, episodes))
