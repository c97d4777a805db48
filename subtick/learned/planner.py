"""`neural`: a network in place of the planner.

    aim  = target + sag + offset + Σ gain · term
    goal = aim + hold · (the last goal, moved on with the target, − aim)

The network gives the offset, the gains and `hold`. With outputs of zero, this is `inv` with a
little feedback.
"""

import math
from collections.abc import Sequence

import numpy as np
from torch import nn

from subtick.arm.servo import clip
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask, Records
from subtick.control.dynamics import ANGLE, GAIN, PAST, SPEED
from subtick.control.model import JointModel
from subtick.control.observer import Estimate
from subtick.control.planner import Planner
from subtick.jit import inline, kernel
from subtick.learned.planner_features import FEATURES, MEMORY, describe
from subtick.learned.runner import Rows, Runner

OUTPUTS = {
    "offset": "what is added to the goal: 8 mrad for 1, and at most 250",
    "feedforward": "the share, from 0 to 2, of what `inv` adds for the target's motion",
    "w": "the share, from 0 to 2, of what it adds for the filter's w",
    "feedback": "the gain on the filter's error, from −0.6 to 1.4",
    "damping": "the gain on its error in speed, within ±0.08 s",
    "hold": "how far the goal stays where it was, from 0 to 1",
}
# These steer nothing. Learning to give them teaches the network what to remember.
SIDE_OUTPUTS = {
    "true_angle": "the true angle minus the filter's, in mrad",
    "true_slack": "the rotor's angle minus the link's, in units of 4 mrad",
    "true_friction": "friction over the stiffness, in units of 10 mrad",
    "true_payload": "the payload, in units of 100 g",
    "true_stiffness": "4 times the logarithm of the true stiffness over the constants'",
    "true_backlash": "the backlash minus the constants', in units of 4 mrad",
    "true_softness": "twice the softness of the goal profile",
    "true_load_share": "4 times the friction per unit of load, minus the constants'",
}
SLOPES = (*OUTPUTS, "angle", "speed", "goal_1")  # what the goal's slopes are by
_MOST_OFFSET, _MOST_FEEDFORWARD = 0.25, 0.4  # rad
_MOST_ERROR, _MOST_SPEED_ERROR = 0.1, 1.5  # rad and rad/s, that are fed back


class NetworkPlanner(Planner):
    """Steers by a network, which sees the readings, the goals, the course and a filter's beliefs.

    Attributes:
        slopes: of the last goal by each of `SLOPES`, (arms, 5, n).
    """

    def __init__(
        self,
        model: JointModel,
        network: nn.Module,
        features: Sequence[str],
        outputs: Sequence[str],
    ) -> None:
        """The network takes the `features` and gives the `outputs` of these names, ours first."""
        super().__init__(model)
        self.network = network
        self.runner = Runner(network, features, outputs, FEATURES, OUTPUTS)
        self.slopes = np.zeros((model.arms, JOINTS, len(SLOPES)), np.float32)
        self._outputs = np.zeros((model.arms, JOINTS, len(OUTPUTS)), np.float32)
        self._memory = np.zeros((model.arms, JOINTS), MEMORY)

    @property
    def extras(self) -> dict[str, Floats]:
        return self.runner.extras()

    def reset(self, fresh: Mask) -> None:
        self._memory[fresh] = 0
        self.runner.reset(fresh)

    def plan(self, estimate: Estimate) -> Floats:
        model, observer, runner = self.model, self.observer, self.runner
        known = model.joints, model.course, model.state, estimate.w, model.dt
        reference, reading = model.reference, observer.evidence["reading"]
        sent = reference.action, reference.noise, reference.rough
        ours = describe(*known, sent, reading, observer.seen, observer.innovation, self._memory)
        runner.place(runner.step(runner.select(ours, model, reading, estimate)), self._outputs)
        return _steer(*known, self._memory, self._outputs, self.slopes)


@inline
def _bounded(value: float, bound: float) -> tuple[float, float]:
    """`value` bent to stay within ±`bound`, and the slope of that."""
    share = math.tanh(value / bound)
    return bound * share, 1 - share * share


@kernel
def _steer(
    joints: Records,
    course: Records,
    state: Floats,
    w: Floats,
    dt: float,
    memory: Records,
    outputs: Rows,
    slopes: Rows,
) -> Floats:
    goal = np.empty(joints.shape)
    for arm in range(len(joints)):
        for j in range(JOINTS):
            kept, ours, now = memory[arm, j], state[arm, j], course[arm, j, 0]
            out, slope = outputs[arm, j], slopes[arm, j]
            speed = (course[arm, j, PAST].speed + now.speed) / 2
            error, by_angle = _bounded(ours[ANGLE] - now.target, _MOST_ERROR)
            speed_error, by_speed = _bounded(ours[SPEED] - speed, _MOST_SPEED_ERROR)
            plain, load = now.target + now.sag, -w[arm, j, joints[arm, j].dead_steps] / ours[GAIN]
            motion = clip(kept.feedforward - plain - load, _MOST_FEEDFORWARD)

            offset, by_offset = _bounded(0.008 * out[0], _MOST_OFFSET)
            aim, slope[0] = plain + offset + motion + load - 0.4 * error, 0.008 * by_offset
            slope[-3], slope[-2] = -0.4 * by_angle, 0.0
            for i, term in enumerate((motion, load, -error, -0.08 * speed_error)):
                gain, by_gain = _bounded(out[1 + i] / 4, 1.0)
                aim, slope[1 + i] = aim + gain * term, by_gain * term / 4
                slope[-3] -= gain * by_angle * (i == 2)
                slope[-2] -= gain * 0.08 * by_speed * (i == 3)

            # With the same output, a goal is held for about as long at every rate.
            hold = 1 / (1 + 30 * dt * math.exp(2 - 2 * clip(out[5], 20.0)))
            goal[arm, j] = aim + hold * (kept.kept - aim)
            for i in range(len(slope)):
                slope[i] *= 1 - hold
            slope[5], slope[-1] = 2 * hold * (1 - hold) * (kept.kept - aim), hold
    return goal
