"""The servo law against closed forms on the pan joint, and against a plain loop on MuJoCo."""

import mujoco
import numpy as np
import pytest

from subtick.arm.constants import BUILT_IN, as_records
from subtick.arm.links import load_model
from subtick.arm.plant import Plant
from subtick.arm.servo import plain_servos
from subtick.arm.units import TICK


def resting(name="so101", dt=1 / 30, **changes):
    servos = plain_servos(as_records(BUILT_IN[name]))[None]
    for field, value in changes.items():
        servos[field] = value
    plant = Plant(1, dt)
    return plant, plant.place(np.arange(1), servos, np.zeros((1, 5)), np.zeros(1))


def pan_angles(plant, holding, pan_goals):
    angles = []
    for pan in pan_goals:
        plant.step(holding + np.array([pan, 0, 0, 0, 0]))
        angles.append(plant.get("angle")[0, 0])
    return np.array(angles)


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_arm_rests_where_it_is_placed(name):
    plant, holding = resting(name)
    pan_angles(plant, holding, np.zeros(60))
    assert np.abs(plant.get("angle")).max() < 1e-9


def test_a_goal_inside_the_band_moves_nothing():
    assert np.abs(pan_angles(*resting(), np.full(30, 7 * TICK))).max() < 1e-12
    assert pan_angles(*resting(), np.full(30, 16 * TICK))[-1] > TICK


def test_a_ramp_trails_by_the_closed_form():
    speed, dt = 0.5, 1 / 120
    goals = speed * dt * np.arange(240)
    trail = (goals - pan_angles(*resting(dt=dt), goals))[120:].mean()
    # The angle is read a step after its goal, which is held; Euler leads by half a substep.
    delay = 1.7 / 16 + 0.028 - dt / 2 - 1 / 480
    assert trail == pytest.approx(speed * delay + 0.012 + 0.12 / 16, abs=2e-4)


def test_top_speed_is_set_by_the_torque_limit():
    angles = pan_angles(*resting(), np.full(20, 10.0))
    assert np.diff(angles)[-1] * 30 == pytest.approx((5.107 - 0.12) / 1.7, rel=1e-3)


@pytest.mark.parametrize("dead_time", [0.0, 0.012, 0.028, 0.075, 0.15])
def test_a_goal_acts_after_the_dead_time(dead_time):
    angles = pan_angles(*resting(dt=1 / 120, dead_time=dead_time), np.full(30, 0.2))
    assert np.argmax(angles > 1e-9) == int(dead_time * 120 + 1e-9)


def test_the_plant_follows_the_written_law():
    kp, damping, band, dry, share, stiction, sigma, h = (
        14,
        0.95,
        0.003,
        0.08,
        0.6,
        0.4,
        1500,
        1 / 240,
    )
    plant, holding = resting("sticky", dead_time=3 * h, stiction=stiction)
    model = load_model()
    model.opt.timestep, model.dof_damping[:] = h, damping
    data, still = mujoco.MjData(model), mujoco.MjData(model)
    friction, queue = plant.get("friction")[0], [holding[0]] * 3
    for step in range(45):
        goal = np.rint(300 * np.sin(step / 7 * np.arange(1, 6))) * TICK
        plant.step(goal[None])
        for _ in range(8):
            queue.append(goal)
            still.qpos[:] = data.qpos
            mujoco.mj_forward(model, still)
            gap, speed = queue.pop(0) - np.rint(data.qpos / TICK) * TICK, data.qvel
            motor = np.clip(kp * (gap - gap.clip(-band, band)), -5.107, 5.107)
            limit = dry + share * (abs(motor) + abs(still.qfrc_bias)) / 2
            limit *= 1 + stiction / (1 + (speed / 0.05) ** 2)
            friction = (friction + h * sigma * speed) / (1 + h * sigma * abs(speed) / limit)
            data.qfrc_applied[:] = motor - friction
            mujoco.mj_step(model, data)
    assert plant.get("angle")[0] == pytest.approx(data.qpos, abs=1e-6)
