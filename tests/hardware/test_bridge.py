"""The bridge on the simulated follower, judged by the arm's true angle and the goals it got."""

import contextlib
import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import subtick
from subtick.arm.dynamics import gravity_torque
from subtick.arm.links import JOINT_RANGE
from subtick.arm.units import TICK
from subtick.hardware import Bridge, Limits, SimulatedFollower
from subtick.hardware.follower import KEYS
from subtick.hardware.motions import built_in_path
from subtick.hardware.simulated_arm import REST
from subtick.sysid.excitation import CENTRE

RATE = 30
ELBOW = 2
CONTROLLERS = ["pi", "mpca", "learned"]


@pytest.fixture(scope="module")
def make_rig(Rig):
    """A rig with an ideal servo, on which a fault's effect stands out."""

    def make(name="mpca", raised=True, told="so101", constants="so101", suite="drift", **arm):
        start = CENTRE if raised else None
        return Rig(name, start, told=told, constants=constants, suite=suite, table=None, **arm)

    return make


def assert_goals_kept_their_limits(rig):
    goals = np.array(rig.goals)
    assert np.abs(np.diff(goals, axis=0)).max() <= Limits().max_step
    assert (np.abs(goals[:, :4]) <= JOINT_RANGE[:4, 1] + TICK).all()


@functools.cache
def path(seconds):
    return built_in_path("multisine", RATE, seconds, 0)


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@functools.cache
def undisturbed(make_rig, name):
    return make_rig(name).play(path(10))


def assert_recovered(make_rig, name, errors, start):
    """`errors` begin at step `start` of the path, when the fault ended."""
    usual = undisturbed(make_rig, name)[start + 30 : start + 60]
    assert rms(errors[30:60]) < rms(usual) + 2 * TICK


def test_send_action_tracks_and_passes_the_gripper_on(make_rig):
    assert (
        rms(undisturbed(make_rig, "mpca")[:-15])
        < 1.5 * TICK
        < rms(undisturbed(make_rig, "direct")) / 15
    )
    rig = make_rig()
    sent = rig.robot.send_action(dict.fromkeys(KEYS, 0.0) | {"gripper.pos": 71.5})
    rig.wait(0.04)
    assert rig.follower.gripper == sent["gripper.pos"] == 71.5


def test_a_chunk_means_the_same_in_every_form(make_rig):
    goals = []
    for form in (np.array, lambda rows: np.array([rows]), list, lambda rows: map_rows(rows)):
        rig = make_rig()
        rig.robot.send_action(form([[3.0 * k, -17, -11, 0, 0, 50] for k in range(9)]))
        rig.wait(0.03)
        goals.append(rig.arm.goal)
    rig = make_rig()
    rig.robot.send_action([0, -17, -11, 0, 0, 50])
    rig.wait(0.03)
    assert (np.array(goals) == goals[0]).all()
    assert goals[0][0] > rig.arm.goal[0] + 20  # the preview made it lead


def map_rows(rows):
    return [dict(zip([*KEYS, "gripper.pos"], row, strict=True)) for row in rows]


@pytest.mark.parametrize("action", [{"elbow_flex.pos": 1.0}, np.zeros((3, 5)), [], 1.0])
def test_a_malformed_action_is_refused_and_nothing_is_sent(make_rig, action):
    rig = make_rig(raised=False)
    before = rig.arm.goal.copy()
    with pytest.raises(subtick.InputError, match="action"):
        rig.robot.send_action(action)
    assert (rig.arm.goal == before).all()


@pytest.mark.parametrize("name", ["direct", *CONTROLLERS])
def test_it_starts_gently_from_the_folded_rest(make_rig, name):
    rig = make_rig(name, raised=False)
    rig.stand(CENTRE, 3)
    speed = np.abs(np.diff(rig.angles, axis=0)).max(axis=1) * RATE
    assert np.abs(rig.goals[0] - REST).max() < 0.07
    assert speed[: RATE // 2].max() < 1.25
    assert speed.max() < 1.8


def test_a_wrong_first_reading_is_not_believed():
    robot = SimulatedFollower()
    true, errors = robot.read_ticks, iter([1000])
    robot.read_ticks = lambda: true() + next(errors, 0)
    with Bridge(robot, subtick.make_controller("mpca")) as bridge:
        bridge.track(REST[None])
        assert np.abs(robot.clock.goal * TICK - REST).max() < 0.06


@pytest.mark.parametrize("name", CONTROLLERS)
def test_a_blocked_joint_is_pushed_boundedly_and_recovers(make_rig, name):
    rig = make_rig(name, bridge={"limits": Limits(max_push=0.15)})
    rig.play(path(10), RATE)
    stops = rig.arm.stops.copy()
    rig.arm.stops[:, ELBOW] = blocked = rig.arm.angle[ELBOW]
    rig.play(path(10)[RATE:], 5 * RATE)
    push = np.abs(np.array(rig.goals)[-4 * RATE :, ELBOW] - blocked)
    rated = np.full(len(rig.angles), Limits().payload)
    sag = np.abs(gravity_torque(np.array(rig.angles), rated)[-4 * RATE :, ELBOW]).max() / 16
    plain = np.abs(path(10)[2 * RATE : 6 * RATE, ELBOW] - blocked)
    assert 0.1 < push.max() < min(plain.max() + 0.03, 0.15 + sag + 0.02)
    assert "contact" in rig.events
    rig.arm.stops[:] = stops
    assert_recovered(make_rig, name, rig.play(path(10)[6 * RATE :]), 6 * RATE)
    assert_goals_kept_their_limits(rig)


@pytest.mark.parametrize("name", CONTROLLERS)
@pytest.mark.parametrize(("fault", "steps"), [("frozen", 2 * RATE), ("wrong", 1)])
def test_false_readings_do_not_send_the_arm_away(make_rig, name, fault, steps):
    rig = make_rig(name)
    rig.play(path(10), 2 * RATE)
    true = rig.follower.read_ticks
    false = true() + 1000 * (fault == "wrong")
    rig.follower.read_ticks = lambda: false
    rig.play(path(10)[2 * RATE :], steps)
    assert np.abs(np.array(rig.angles[-steps:]) - rig.angles[-steps]).max() < 0.3
    rig.follower.read_ticks = true
    errors = rig.play(path(10)[2 * RATE + steps :])
    assert_recovered(make_rig, name, errors, 2 * RATE + steps)
    assert fault == "frozen" or rms(errors[:10]) < rms(undisturbed(make_rig, name)) + 2 * TICK
    assert_goals_kept_their_limits(rig)


@pytest.mark.parametrize("name", CONTROLLERS)
def test_nan_actions_leave_the_arm_where_the_last_good_one_led(make_rig, name, caplog):
    rig = make_rig(name, suite="load")
    rig.play(path(10), 75)
    here = rig.arm.angle.copy()
    rig.play(np.full((RATE, 5), np.nan))
    assert np.abs(rig.arm.angle - here).max() < 0.04
    assert caplog.text.count("NaN") == 1
    assert rms(rig.play(path(10)[75:], 2 * RATE)[RATE:]) < 0.03


def test_a_controller_that_fails_holds_the_arm(make_rig):
    rig = make_rig()
    here = rig.arm.angle.copy()
    rig.robot.loop.tracker.controller.planner.plan = lambda estimate: np.full((1, 5), np.nan)
    rig.play(path(3))
    assert rig.robot.last.event == "failed"
    assert np.abs(rig.arm.angle - here).max() < 0.01


def test_a_silent_bus_keeps_the_last_goal_and_then_raises(make_rig):
    rig = make_rig()
    rig.play(path(10), 2 * RATE)

    def silence():
        raise ConnectionError

    rig.follower.read_ticks = silence
    with pytest.raises(ConnectionError, match="no reading from the arm for 2 s"):
        rig.play(path(10)[2 * RATE :])
    assert np.ptp(rig.goals[-50:], axis=0).max() == 0


def test_after_a_long_pause_it_starts_again_gently(make_rig):
    rig = make_rig()
    rig.arm.sleep(5)
    rig.play(np.tile(CENTRE + 0.8, (RATE // 2, 1)))
    assert np.abs(rig.arm.angle - CENTRE).max() < 0.4


def test_wrist_roll_keeps_off_the_seam_and_stays_put_if_pushed_across(make_rig):
    rig = make_rig()
    rig.arm.stops[:, 4] = -9, 9
    rig.play(np.tile([*CENTRE[:4], 4.0], (3 * RATE, 1)))
    assert 2.9 < np.array(rig.angles)[:, 4].max() < math.pi - 0.05
    rig.arm.angle[4] = rig.arm.plant.blocks["encoder"][0, 4, 0] = -math.pi + 0.02
    rig.play(np.tile([*CENTRE[:4], 4.0], (1, 1)))
    assert abs(rig.goals[-1][4] + math.pi) < 0.25


def test_a_controller_that_shakes_the_arm_is_calmed_on_that_joint_alone(make_rig, caplog):
    rig = make_rig("pi", told="lerobot", constants="lerobot")
    planner = rig.robot.loop.tracker.controller.planner
    plan, elbow = planner.plan, np.eye(5)[ELBOW]
    planner.plan = lambda estimate: (
        plan(estimate) + 0.2 * elbow * np.sin(25 * rig.arm.perf_counter())
    )
    later, swings = rig.stand(CENTRE, 4)[-2 * RATE :], np.array(rig.goals)[-4 * RATE :, ELBOW]
    assert "oscillated" in caplog.text
    assert swings[-2 * RATE :].std() < swings[: RATE // 2].std() / 1.5
    assert rms(later[:, [0, 4]]) < 2 * TICK

    planner.plan = plan
    rig.stand(CENTRE, 3)
    unshaken = make_rig("pi", told="lerobot", constants="lerobot")
    assert rms(rig.play(path(3))) < rms(unshaken.play(path(3))) + TICK
    assert rig.events[-1] == ""


def test_the_bridge_uses_the_servos_own_p(Rig):
    errors = []
    for p_gain in (16, 32):
        rig = Rig(suite=subtick.Suite("lerobot", payload=0, p_gain=p_gain))
        assert (rig.robot.loop.tracker.controller.constants["p_gain"] == p_gain).all()
        errors.append(rms(rig.play(path(4))[:-15]))
    assert errors[1] < 1.5 * errors[0]


@pytest.mark.parametrize(("bits", "event"), [(1, "voltage"), (4, "heat"), (32, "overload")])
def test_a_servos_alarm_is_an_event(make_rig, bits, event):
    rig = make_rig()
    read = rig.follower.read_register
    rig.follower.read_register = lambda name: read(name) + bits * (name == "Status")
    rig.stand(CENTRE, 0.6)
    assert rig.events[-1] == event


def test_the_simulated_servo_protects_itself_from_a_stall(Rig):
    rig = Rig("plain")
    rig.arm.stops[1, 0] = 0.01
    rig.stand(CENTRE + np.array([0.6, 0, 0, 0, 0]), 2.5)
    assert rig.arm.status.tolist() == [32, 0, 0, 0, 0]
    assert rig.torques[-1][0] == pytest.approx(rig.torques[-30][0] * 200 / 970)


def test_its_own_goals_sent_back_do_not_run_away(Rig):
    """LeRobot holds an arm by sending again what `send_action` returned."""
    rig = Rig(suite=subtick.Suite("lerobot", payload=0.3))
    action = rig.robot.send_action([*rig.degrees(CENTRE), 30])
    for _ in range(3 * RATE):
        rig.arm.sleep(1 / RATE)
        action = rig.robot.send_action(action)
    assert np.abs(rig.arm.angle - CENTRE).max() < 0.02


def test_a_disconnect_right_after_an_action_stops_a_moving_arm(Rig):
    rig = Rig("direct")
    rig.play(CENTRE - np.outer(np.arange(15) / RATE, [0, 0, 1, 0, 0]), rows=1)
    rig.robot.track(CENTRE - np.array([0, 0, 0.5, 0, 0]))
    here = rig.arm.angle.copy()
    rig.robot.disconnect()
    assert np.abs(rig.wait(1)[-1] - here).max() < 0.04


def test_the_torque_stays_on_unless_it_is_released(make_rig):
    rig, taken_off = make_rig(), []
    rig.follower.disconnect = lambda: taken_off.append(
        rig.follower.config.disable_torque_on_disconnect
    )
    rig.robot.disconnect()
    rig.robot.disconnect(release=True)
    assert taken_off == [False, True]


@given(
    st.sampled_from(CONTROLLERS),
    st.lists(
        st.tuples(
            st.lists(st.floats(-2.5, 2.5) | st.floats(-9, 9) | st.floats(), min_size=5, max_size=5),
            st.integers(1, 12),
            st.sampled_from([0, 0, 0.1, 2]),
        ),
        min_size=2,
        max_size=5,
    ),
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_any_target_is_refused_or_gives_goals_within_their_limits(make_rig, name, stretches):
    rig = make_rig(name, raised=False)
    send, rig.goals = rig.follower.send_action, [rig.arm.goal * TICK]

    def spy(action):  # the bridge also sends goals in a pause
        rig.goals.append(rig.arm.goal * TICK)
        return send(action)

    rig.follower.send_action = spy
    for target, steps, pause in stretches:
        with contextlib.suppress(subtick.InputError):
            rig.play(np.tile(target, (steps, 1)))
        rig.arm.sleep(pause)
    rig.play(np.tile(CENTRE, (4 * RATE, 1)))
    assert_goals_kept_their_limits(rig)
    assert np.abs(rig.arm.angle - CENTRE).max() < 0.03
