"""The truth in the joint model's terms."""

import numpy as np

from subtick.arm.servo import LANES, friction_limit, gear_load
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.control import dynamics as x
from subtick.control.dynamics import advance, begin, goal_row
from subtick.control.model import JointModel
from subtick.envs.simulation import Simulation
from subtick.jit import kernel

_TRIED_W = np.array([-16, -4, -1, 0, 1, 4, 16, 64]) * 0.002  # rad


def true_state(sim: Simulation, model: JointModel) -> Floats:
    """The plant's present state as the model would hold it, (arms, 5, STATE_SIZE). w is zero."""
    state = model.state.copy()
    _take_truth(sim.plant.blocks, model.joints, model.course, state)
    return state


def missing_torque(model: JointModel, state: Floats, goal: Floats, reached: Floats) -> Floats:
    """The least w (arms, 5) that takes the model from the true `state` to the angle `reached`.

    `goal` is the one just sent, in rad. The model has its nominal constants here.
    """
    return _missing_torque(model.rollouts, model.joints, model.course, state, goal, reached)


@kernel
def _take_truth(blocks: Records, joints: Records, course: Records, state: Floats) -> None:
    for arm in range(len(joints)):
        b, i = blocks[arm // LANES], arm % LANES
        for j in range(JOINTS):
            joint, true = joints[arm, j], state[arm, j]
            true[x.ANGLE], true[x.SPEED], true[x.W] = b.angle[j, i], b.speed[j, i], 0
            true[x.SLACK] = b.slack[j, i] * (b.backlash[j, i] > 0)
            true[x.SLACK_SPEED] = b.rotor_speed[j, i] - b.speed[j, i]
            true[x.FRICTION] = b.friction[j, i] / joint.stiffness
            true[x.HYSTERESIS] = b.angle[j, i] - b.encoder[j, i]
            true[x.BACKLASH], true[x.GAIN] = b.backlash[j, i], b.stiffness[j, i] / joint.stiffness
            true[x.SOFTNESS] = np.sqrt(x.USUAL_ACCEL / b.max_accel[j, i])
            true[x.DAMPING_SCALE] = b.damping[j, i] / joint.damping

            if b.acceleration[j, i]:
                true[x.SETPOINT], true[x.SETPOINT_SPEED] = b.setpoint[j, i], b.setpoint_speed[j, i]
            if b.d_gain[j, i]:
                true[x.PAST_ERROR] = b.sample[j, i]
            motor, slip = b.motor[j, i], b.rotor_speed[j, i] / b.stribeck_speed[j, i]
            load = gear_load(
                b.motor_share[j, i], motor, b.gravity[j, i] * (1 + b.extra_weight[j, i])
            )
            limit = friction_limit(b.dry[j, i], b.load_share[j, i], b.stiction[j, i], load, slip)
            load = gear_load(joint.motor_share, motor, course[arm, j, 0].sag * joint.stiffness)
            slip = b.rotor_speed[j, i] / joint.stribeck_speed
            nominal = friction_limit(joint.dry, joint.load_share, joint.stiction, load, slip)
            true[x.FRICTION_SCALE] = min(limit * (1 + b.rough_spot[j, i]) / (nominal + 1e-3), 4.0)


@kernel
def _missing_torque(
    rollouts: Records,
    joints: Records,
    course: Records,
    state: Floats,
    goal: Floats,
    reached: Floats,
) -> Floats:
    r, w = rollouts[0], np.empty(goal.shape)
    for arm in range(len(joints)):
        begin(r, joints[arm], state[arm])
        for j in range(JOINTS):
            r.goals[j, goal_row(0)], r.x[j, x.W] = goal[arm, j], _TRIED_W
            r.x[j, x.GAIN] = r.x[j, x.FRICTION_SCALE] = r.x[j, x.DAMPING_SCALE] = 1
        advance(r, joints[arm], course[arm], 0)
        for j in range(JOINTS):
            w[arm, j] = np.interp(reached[arm, j], r.x[j, x.ANGLE], _TRIED_W)
    return w
