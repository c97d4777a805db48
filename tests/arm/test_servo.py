"""The servo law against closed forms on the pan joint, and against a plain loop on MuJoCo."""

import mujoco
import numpy as np
import pytest

from subtick.arm.constants import BUILT_IN, as_records
from subtick.arm.links import load_model
from subtick.arm.parameters import duty_torque
from subtick.arm.plant import Plant
from subtick.arm.push import push_for, torque_of
from subtick.arm.units import TICK


def resting(name="so101", dt=1 / 30, **changes):
    servos = as_records(name)[None]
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
    kp, damping, band, dry, share = 14, 0.95, 0.003, 0.08, 0.6
    stiction, sigma, h = 0.4, 1500, 1 / 240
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


def pan_torque(error_ticks, substeps=1, **changes):
    """The motor's torque on a pan joint that cannot move, after its goal jumps by `error_ticks`."""
    held = {"low_stop": 0, "high_stop": 0, "dead_time": 0, "acceleration": 0, "d_gain": 0}
    plant, holding = resting("lerobot", 1 / 240, **held | {"hysteresis": 0} | changes)
    pan_angles(plant, holding, np.full(substeps, error_ticks * TICK))
    return plant.get("motor")[0, 0]


DUTY = 16 * TICK / 4  # N·m for each ‰, at kp = 16


@pytest.mark.parametrize(
    ("ticks", "p_gain", "duty"),
    [(1, 16, 0), (2, 16, 4 + 16), (-11, 16, -40 - 16), (11, 32, 80 + 16), (900, 16, 970)],
)
def test_the_drive_is_the_firmwares(ticks, p_gain, duty):
    assert pan_torque(ticks, p_gain=p_gain) == pytest.approx(duty * DUTY, rel=1e-3, abs=1e-9)


def test_the_d_term_answers_a_jump_for_one_of_its_periods():
    extra = [pan_torque(11, n, d_gain=32) - pan_torque(11) for n in range(1, 16)]
    assert sorted(set(np.round(np.divide(extra, DUTY), 6))) == [0, 10 * 32 / 8]
    assert np.count_nonzero(np.round(extra, 9)) / 240 == pytest.approx(0.02, abs=1 / 240)


def test_the_motor_lags_and_the_supply_droops():
    full = pan_torque(100)
    assert pan_torque(100, 12, motor_lag=0.05) / full == pytest.approx(1 - 1 / np.e, abs=0.02)
    drooped = pan_torque(100, 50, droop=0.05, extra_weight=-1)
    assert drooped == pytest.approx(full / (1 + 0.05 * full))


@pytest.mark.parametrize("register", [100, 254])
def test_the_setpoint_takes_the_time_of_a_triangular_profile(register):
    plant, holding = resting("lerobot", 1 / 240, dead_time=0, acceleration=register)
    setpoints = []
    for _ in range(120):
        plant.step(holding + np.array([0.3, 0, 0, 0, 0]))
        setpoints.append(plant.get("setpoint")[0, 0] - holding[0, 0])
    halfway = np.interp(0.15, setpoints, np.arange(1, 121) / 240)
    assert halfway == pytest.approx(np.sqrt(0.3 / (register * 100 * TICK)), abs=1 / 240)
    assert setpoints[-1] == pytest.approx(0.3)
    assert max(setpoints) < 0.3 + np.diff(setpoints).max()


def test_the_setpoint_keeps_to_its_top_speed():
    angles = pan_angles(*resting("lerobot", max_speed=1), np.full(30, 3.0))
    assert (angles[-1] - angles[-11]) * 3 == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize(
    ("change", "rising", "falling"),
    [({"hysteresis": 1}, -TICK, 0), ({"hysteresis": 0, "play": 0.004}, -0.004, 0.004)],
)
def test_the_encoder_trails_by_its_hysteresis_and_its_play(change, rising, falling):
    plant, holding = resting("so101", **change)
    for goal, trail in (0.3, rising), (-0.3, falling):
        pan_angles(plant, holding, np.full(5, goal))
        assert (plant.get("encoder") - plant.get("angle"))[0, 0] == pytest.approx(trail, abs=1e-9)


def swing_of_a_pushed_link(push, **changes):
    """From end to end, while friction holds the rotor."""
    plant, holding = resting("lerobot", dry=2, sigma=1000, kp=1, **changes)
    ends = []
    for way in (1, -1):
        plant.blocks["push"][0, 0, 0] = way * push
        ends.append(pan_angles(plant, holding, np.zeros(45))[-1])
    return ends[0] - ends[1]


def test_a_pushed_link_crosses_its_backlash_and_winds_up_the_gears():
    swing = swing_of_a_pushed_link(0.2, link_friction=0.002, gear_stiffness=50)
    assert swing == pytest.approx(2 * (0.005 + 0.2 / 50 + 0.2 / 1000), rel=0.03)


def test_a_links_own_friction_keeps_it_from_crossing():
    assert swing_of_a_pushed_link(0.02, link_friction=0.2) < 0.001


def test_friction_grows_with_the_motors_share_of_the_load():
    plant, holding = resting("sticky", motor_share=0.2)
    pan_angles(plant, holding, np.full(10, 10.0))
    assert plant.get("friction")[0, 0] == pytest.approx(0.08 + 0.6 * 0.2 * 5.107, rel=0.01)


def test_the_firmware_cuts_its_setpoint_to_whole_ticks():
    assert pan_torque(10.9, 30, acceleration=254) == pytest.approx(pan_torque(10))


@pytest.mark.parametrize(("way", "bias"), [(1, 0.3), (-1, 0.3)])
def test_friction_is_higher_one_way_by_its_bias(way, bias):
    plant, holding = resting(friction_bias=bias)
    pan_angles(plant, holding, np.full(10, way * 10.0))
    assert plant.get("friction")[0, 0] == pytest.approx(way * 0.12 * (1 + way * bias), rel=1e-3)


def test_extra_weight_and_the_gravity_zero_change_the_torque_that_holds_the_arm():
    model = load_model()
    data, zero = mujoco.MjData(model), np.array([0, 0.3, -0.2, 0.1, 0])
    data.qpos[:] = zero
    mujoco.mj_forward(model, data)
    plant, holding = resting("study", zero=zero, extra_weight=0.5, dry=0, firmware_tick=1e-6)
    pan_angles(plant, holding, np.zeros(60))
    assert plant.get("motor")[0] == pytest.approx(1.5 * data.qfrc_bias, abs=0.005)


@pytest.mark.parametrize(("stop", "way"), [("low_stop", -1), ("high_stop", 1)])
def test_a_joint_rests_on_its_stop(stop, way):
    assert pan_angles(*resting(**{stop: 0.1 * way}), np.full(20, 0.3 * way))[-1] == 0.1 * way


@pytest.mark.parametrize("ticks", [-40, -2, 0, 1, 3, 25])
def test_a_push_gives_the_torque_that_the_firmware_does_and_back(ticks):
    """Duty in ‰ is P/4 for each tick beyond the dead zone, plus the start-up force."""
    duty = np.sign(ticks) * ((abs(ticks) - 1) * 16 / 4 + 16) * (abs(ticks) > 1)
    servo = 16, duty_torque(16, 16), TICK
    torque = torque_of(ticks * TICK, *servo)
    assert torque == pytest.approx(duty_torque(16, duty))
    assert push_for(torque, *servo) == pytest.approx(ticks * TICK * (abs(ticks) > 1))
