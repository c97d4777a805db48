"""The bridge on the simulated follower, judged by the arm's true angle and the goals it got."""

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
from subtick.hardware.simulated import REST
from subtick.sysid.excitation import CENTRE

RATE = 30
ELBOW = 2
CONTROLLERS = ["pi", "mpca", "learned"]


class Rig:
    """An arm behind a bridge, and a record of each step."""

    def __init__(self, name="mpca", raised=True, nominal="so101", **arm):
        self.robot = SimulatedFollower(**arm)
        self.arm = self.robot.clock
        self.bridge = Bridge(self.robot, subtick.make_controller(name, nominal, RATE))
        self.bridge.connect()
        self.angles, self.goals = [], []
        if raised:
            self.play(np.tile(CENTRE, (3 * RATE, 1)))

    def play(self, targets, steps=None):
        """Send chunks of `targets` (n, 5) in rad; returns the true errors (steps, 5)."""
        chunks = np.column_stack([degrees(self, targets), np.full(len(targets), 30.0)])
        first = len(self.angles)
        for k in range(steps or len(targets)):
            due = self.arm.perf_counter() + 1 / RATE
            self.angles.append(self.arm.angle.copy())
            self.bridge.get_observation()
            self.bridge.send_action(chunks[k : k + 15])
            self.goals.append(self.arm.goal * TICK)
            self.arm.sleep(max(due - self.arm.perf_counter(), 0))
        return np.array(self.angles[first:]) - targets[: len(self.angles) - first]

    def assert_goals_kept_their_limits(self):
        goals = np.array(self.goals)
        assert np.abs(np.diff(goals, axis=0)).max() <= Limits().max_step
        assert (np.abs(goals[:, :4]) <= JOINT_RANGE[:4, 1] + TICK).all()


def degrees(rig, angle):
    """LeRobot's formula, (tick − mid) · 360 / 4095."""
    middle = [(each.range_min + each.range_max) / 2 for each in rig.robot.calibration.values()]
    return (angle / TICK + np.floor(middle) - middle) * 360 / 4095


@functools.cache
def path(seconds):
    return built_in_path("multisine", RATE, seconds, 0)


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@functools.cache
def undisturbed(name):
    return Rig(name).play(path(10))


def assert_recovered(name, errors, start):
    """`errors` begin at step `start` of the path, when the fault ended."""
    usual = undisturbed(name)[start + 45 : start + 75]
    assert rms(errors[45:75]) < rms(usual) + 2 * TICK


def test_send_action_tracks_and_passes_the_gripper_on():
    assert rms(undisturbed("mpca")[:-15]) < 1.5 * TICK < rms(undisturbed("direct")) / 15
    rig = Rig()
    sent = rig.bridge.send_action(dict.fromkeys(KEYS, 0.0) | {"gripper.pos": 71.5})
    assert rig.robot.gripper == sent["gripper.pos"] == 71.5
    assert np.allclose([sent[key] for key in KEYS], degrees(rig, (rig.arm.goal + 0.5) * TICK))


def test_a_chunk_means_the_same_in_every_form():
    goals = []
    for form in (np.array, lambda rows: np.array([rows]), list, lambda rows: map_rows(rows)):
        rig = Rig()
        rig.bridge.send_action(form([[3.0 * k, -17, -11, 0, 0, 50] for k in range(9)]))
        goals.append(rig.arm.goal)
    rig = Rig()
    rig.bridge.send_action([0, -17, -11, 0, 0, 50])
    assert (np.array(goals) == goals[0]).all()
    assert goals[0][0] > rig.arm.goal[0] + 20  # the preview made it lead


def map_rows(rows):
    return [dict(zip([*KEYS, "gripper.pos"], row, strict=True)) for row in rows]


@pytest.mark.parametrize("action", [{"elbow_flex.pos": 1.0}, np.zeros((3, 5)), [], 1.0])
def test_a_malformed_action_is_refused_and_nothing_is_sent(action):
    rig = Rig(raised=False)
    before = rig.arm.goal.copy()
    with pytest.raises(subtick.InputError, match="action"):
        rig.bridge.send_action(action)
    assert (rig.arm.goal == before).all()


@pytest.mark.parametrize("name", ["direct", *CONTROLLERS])
def test_it_starts_gently_from_the_folded_rest(name):
    rig = Rig(name)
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
def test_a_blocked_joint_is_pushed_boundedly_and_recovers(name):
    rig = Rig(name)
    rig.play(path(10), RATE)
    stops = rig.arm.stops.copy()
    rig.arm.stops[:, ELBOW] = blocked = rig.arm.angle[ELBOW]
    rig.play(path(10)[RATE:], 5 * RATE)
    push = np.abs(np.array(rig.goals)[-4 * RATE :, ELBOW] - blocked)
    sag = abs(gravity_torque(CENTRE[None], np.zeros(1))[0, ELBOW]) / 16
    assert push.max() < Limits().max_push + sag + 0.04
    rig.arm.stops[:] = stops
    assert_recovered(name, rig.play(path(10)[6 * RATE :]), 6 * RATE)
    rig.assert_goals_kept_their_limits()


@pytest.mark.parametrize("name", CONTROLLERS)
@pytest.mark.parametrize(("fault", "steps"), [("frozen", 2 * RATE), ("wrong", 1)])
def test_false_readings_do_not_send_the_arm_away(name, fault, steps):
    rig = Rig(name)
    rig.play(path(10), 2 * RATE)
    true = rig.robot.read_ticks
    false = true() + 1000 * (fault == "wrong")
    rig.robot.read_ticks = lambda: false
    rig.play(path(10)[2 * RATE :], steps)
    assert np.abs(np.array(rig.angles[-steps:]) - rig.angles[-steps]).max() < 0.3
    rig.robot.read_ticks = true
    errors = rig.play(path(10)[2 * RATE + steps :])
    assert_recovered(name, errors, 2 * RATE + steps)
    assert fault == "frozen" or rms(errors[:10]) < rms(undisturbed(name)) + 2 * TICK
    rig.assert_goals_kept_their_limits()


@pytest.mark.parametrize("name", CONTROLLERS)
def test_a_nan_action_holds_the_arm_where_it_is(name, caplog):
    rig = Rig(name, suite="load")
    rig.play(path(10), 75)
    here = rig.arm.angle.copy()
    rig.play(np.full((RATE, 5), np.nan))
    assert np.abs(rig.arm.angle - here).max() < 0.04
    assert np.ptp(rig.goals[-25:], axis=0).max() == 0
    assert caplog.text.count("NaN") == 1
    assert rms(rig.play(path(10)[75:], 2 * RATE)[RATE:]) < 0.03


def test_a_controller_that_fails_holds_the_arm():
    rig = Rig()
    here = rig.arm.angle.copy()
    rig.bridge.tracker.controller.planner.plan = lambda estimate: np.full((1, 5), np.nan)
    rig.play(path(3))
    assert rig.bridge.last.event == "failed"
    assert np.abs(rig.arm.angle - here).max() < 0.01


def test_a_silent_bus_keeps_the_last_goal_and_then_raises():
    rig = Rig()
    rig.play(path(10), 2 * RATE)

    def silence():
        raise ConnectionError

    rig.robot.read_ticks = silence
    with pytest.raises(ConnectionError, match="no reading from the arm for 2 s"):
        rig.play(path(10)[2 * RATE :])
    assert np.ptp(rig.goals[-50:], axis=0).max() == 0


def test_after_a_long_pause_it_starts_again_gently():
    rig = Rig()
    rig.arm.sleep(5)
    rig.play(np.tile(CENTRE + 0.8, (RATE // 2, 1)))
    assert np.abs(rig.arm.angle - CENTRE).max() < 0.4


def test_wrist_roll_keeps_off_the_seam_and_stays_put_if_pushed_across():
    rig = Rig()
    rig.arm.stops[:, 4] = -9, 9
    rig.play(np.tile([*CENTRE[:4], 4.0], (3 * RATE, 1)))
    assert 2.9 < np.array(rig.angles)[:, 4].max() < math.pi - 0.05
    rig.arm.angle[4] = -math.pi + 0.02
    rig.play(np.tile([*CENTRE[:4], 4.0], (1, 1)))
    assert abs(rig.goals[-1][4] + math.pi) < 0.25


def test_a_controller_that_shakes_the_arm_is_taken_off(caplog):
    late = tuple(
        joint.model_copy(update={"dead_time": 0.075})
        for joint in subtick.arm.constants.load_constants("study")
    )
    rig = Rig("mpca", nominal="study", constants=late, faults=["slow"])
    errors = rig.play(np.tile(CENTRE, (3 * RATE, 1)))
    assert "shook the arm" in caplog.text
    assert np.ptp(errors[-RATE:], axis=0).max() < 2 * TICK


def test_a_loop_at_another_rate_is_told_so(caplog):
    rig = Rig(raised=False)
    for _ in range(RATE):
        rig.bridge.track(REST[None])
        rig.arm.sleep(1 / 60)
    assert "every 17 ms" in caplog.text


def test_the_torque_stays_on_unless_it_is_released():
    rig, taken_off = Rig(), []
    rig.robot.disconnect = lambda: taken_off.append(rig.robot.config.disable_torque_on_disconnect)
    rig.bridge.disconnect()
    rig.bridge.disconnect(release=True)
    assert taken_off == [False, True]


@given(
    st.sampled_from(CONTROLLERS),
    st.lists(
        st.tuples(
            st.lists(st.floats(-9, 9) | st.floats(), min_size=5, max_size=5),
            st.integers(1, 12),
            st.sampled_from([0, 0, 0.1, 2]),
        ),
        min_size=2,
        max_size=5,
    ),
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_goals_keep_their_limits_whatever_the_targets(name, stretches):
    rig = Rig(name, raised=False)
    for target, steps, pause in stretches:
        rig.play(np.tile(target, (steps, 1)))
        rig.arm.sleep(pause)
    rig.assert_goals_kept_their_limits()
    rig.play(np.tile(CENTRE, (4 * RATE, 1)))
    assert np.abs(rig.arm.angle - CENTRE).max() < 0.03
