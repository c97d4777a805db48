"""The servo loop's own time: on a user's simulator, in a thread, and when things go wrong."""

import heapq
import itertools
import time
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import subtick
from subtick.arm.dynamics import tip_position
from subtick.arm.units import TICK
from subtick.hardware import Bridge, Limits, SimulatedFollower
from subtick.hardware.follower import KEYS
from subtick.hardware.motions import built_in_path
from subtick.hardware.timeline import Timeline
from subtick.rms import rms
from subtick.sysid.excitation import CENTRE

JOINT = np.eye(5)


class Clock:
    """Unlike the simulated arm's, it keeps every timer that it is given."""

    def __init__(self):
        self.now, self.timers, self.count = 0.0, [], itertools.count()

    def perf_counter(self):
        return self.now

    def call_at(self, due, callback):
        heapq.heappush(self.timers, (due, next(self.count), callback))

    def sleep(self, seconds):
        end = self.now + seconds
        while self.timers and self.timers[0][0] <= end:
            due, _, callback = heapq.heappop(self.timers)
            self.now = max(self.now, due)
            callback()
        self.now = max(self.now, end)


class Puppet:
    """A user's simulator, whose joints are wherever they were last sent."""

    def __init__(self, clock=None):
        model = SimulatedFollower()
        self.calibration, self.config, self.is_connected = model.calibration, model.config, False
        self.pose, self.writes = dict.fromkeys([*KEYS, "gripper.pos"], 0.0), []
        self.clock = clock or time

    def connect(self):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def get_observation(self):
        return dict(self.pose)

    def send_action(self, action):
        self.writes.append(self.clock.perf_counter())
        self.pose |= action
        return action


@pytest.mark.parametrize("caller_hz", [5, 47, 200])
def test_the_loop_keeps_its_rate_on_a_users_clock(caller_hz):
    robot = Puppet(Clock())
    with Bridge(robot, subtick.make_controller("direct", rate_hz=60)) as bridge:
        robot.clock.sleep(1)
        assert not robot.writes
        for _ in range(2 * caller_hz):
            bridge.send_action([10, 0, 0, 0, 0, 30])
            robot.clock.sleep(1 / caller_hz)
        assert np.allclose(np.diff(robot.writes), 1 / 60, rtol=0.03)
        assert bridge.get_observation()["shoulder_pan.pos"] == pytest.approx(10, abs=0.1)
    count = len(robot.writes)
    robot.clock.sleep(1)
    assert len(robot.writes) == count


def test_on_the_wall_clock_the_loop_runs_while_the_caller_sleeps():
    robot = Puppet()
    with Bridge(robot, subtick.make_controller("direct", rate_hz=60)) as bridge:
        bridge.send_action([5, 0, 0, 0, 0, 30])
        for _ in range(1000):
            if abs(bridge.get_observation()["shoulder_pan.pos"] - 5) < 0.1:
                break
            time.sleep(0.01)
        else:
            pytest.fail("the arm never arrived")
    assert len(robot.writes) > 5


def test_a_caller_that_never_sleeps_does_not_starve_the_loop():
    robot, deadline = Puppet(), time.perf_counter() + 10
    with Bridge(robot, subtick.make_controller("direct", rate_hz=60)) as bridge:
        while len(robot.writes) < 20:
            bridge.send_action([5, 0, 0, 0, 0, 30])
            assert time.perf_counter() < deadline


def test_a_robot_that_refuses_its_goals_is_reported():
    robot = Puppet(Clock())
    robot.send_action = mock.Mock(side_effect=RuntimeError)
    with Bridge(robot, subtick.make_controller("direct")) as bridge:
        bridge.send_action([5, 0, 0, 0, 0, 30])
        robot.clock.sleep(2.5)
        with pytest.raises(ConnectionError, match="refused every goal"):
            bridge.get_observation()


def test_hold_and_disconnect_leave_the_gripper_at_its_last_goal():
    robot = Puppet(Clock())
    with Bridge(robot, subtick.make_controller("direct"), action_rate_hz=30) as bridge:
        bridge.send_action([[0, 0, 0, 0, 0, gripper] for gripper in (90, 50, 5)])
        robot.clock.sleep(0.3)
        bridge.hold()
        robot.clock.sleep(0.3)
        assert robot.pose["gripper.pos"] == 5
        bridge.send_action([0, 0, 0, 0, 0, 80])
    assert (robot.pose["gripper.pos"], bridge.last.event) == (80, "hold")


def test_lerobots_bound_on_an_action_holds():
    robot = Puppet(Clock())
    robot.config.max_relative_target = 5.0
    with Bridge(robot, subtick.make_controller("direct")) as bridge:
        bridge.send_action([80, 0, 0, 0, 0, 30])
        robot.clock.sleep(3)
        assert robot.pose["shoulder_pan.pos"] == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("stopped", [False, True])
def test_an_arm_that_fell_in_a_power_cut_does_not_fly_back(stopped):
    robot = Puppet(Clock())
    with Bridge(robot, subtick.make_controller("pi")) as bridge:
        bridge.send_action([0, 0, 0, 0, 0, 30])
        robot.clock.sleep(0.5)
        if stopped:
            bridge.stop()
        with mock.patch.object(robot, "get_observation", side_effect=ConnectionError):
            robot.clock.sleep(0.5)
            robot.pose["shoulder_pan.pos"] = 60
            robot.clock.sleep(0.5)
        robot.clock.sleep(2)
        assert robot.pose["shoulder_pan.pos"] == 60
        bridge.send_action([0, 0, 0, 0, 0, 30])
        robot.clock.sleep(0.3)
        assert 45 < robot.pose["shoulder_pan.pos"] < 59


def test_a_slow_bus_slows_the_loop():
    robot = SimulatedFollower(faults=["slow"])
    with Bridge(robot, subtick.make_controller("mpca", rate_hz=60)) as bridge:
        assert 0.017 < 0.9 * bridge.dt < 0.028
        assert bridge.loop.tracker.controller.dt == bridge.dt


def test_if_the_loop_dies_the_arm_holds_and_the_caller_hears_why(Rig):
    rig, path = Rig(), built_in_path("multisine", 30, 3, 0)
    rig.play(path, 45)
    rig.robot.loop.tracker.controller.planner.plan = lambda estimate: 1 / 0
    with pytest.raises(RuntimeError, match=r"servo loop has ended.*ZeroDivisionError"):
        rig.play(path[45:])
    here = rig.arm.angle.copy()
    assert np.abs(rig.wait(1) - here).max() < 0.03


def test_the_observation_is_fresh_when_the_caller_comes(Rig):
    rig, path = Rig("direct"), built_in_path("multisine", 30, 3, 0)
    rig.play(path, 60)
    seen = [rig.robot.get_observation()[key] for key in KEYS]
    moved_in_a_step = np.degrees(np.abs(rig.arm.angle - rig.angles[-1]).max())
    assert np.abs(seen - rig.degrees(rig.arm.reading * TICK)).max() < moved_in_a_step / 3


def test_a_chunk_at_a_stated_rate_is_played_to_its_end(Rig):
    rig, path = Rig(bridge={"action_rate_hz": 10}), built_in_path("multisine", 100, 3, 0)
    rig.robot.track(path[::10])
    assert rms(rig.wait(2.8) - path[1:281]) < 0.005


def test_one_action_and_a_sleep_arrives(Rig):
    rig = Rig()
    rig.send(CENTRE[None] + 0.4)
    assert np.abs(rig.wait(2)[-1] - CENTRE - 0.4).max() < 0.035


@given(st.floats(5, 200), st.floats(-3, 3), st.floats(0, 1))
def test_the_timeline_continues_a_steady_ramp_exactly_and_not_for_long(rate_hz, speed, share):
    timeline = Timeline(1 / 60)
    for moment in 100 + np.arange(40) / rate_hz:
        timeline.add(moment, np.full((1, 5), speed * (moment - 100)))
    now = moment + share * min(1 / rate_hz, 0.05)
    rows, known = timeline.sample(now, 4)
    assert known == 1
    assert np.allclose(rows.T, speed * (now - 100 + np.arange(4) / 60), atol=1e-5)
    assert abs(timeline.sample(moment + 1 / rate_hz, 1)[0] - speed * (moment - 100)).max() < 0.17
    assert np.allclose(timeline.sample(moment + 1, 4)[0], speed * (moment - 100))


def test_a_target_in_the_wrong_unit_is_refused_before_the_arm_moves(Rig):
    rig = Rig("direct")
    goal = rig.arm.goal.copy()
    with pytest.raises(subtick.InputError, match="radians"):
        rig.robot.track(np.degrees(CENTRE))
    with pytest.raises(subtick.InputError, match="degrees"):
        rig.robot.send_action(dict.fromkeys(KEYS, 2048.0))
    rig.wait(0.2)
    assert (rig.arm.goal == goal).all()


def test_an_overloaded_joint_gets_the_plain_goal_and_the_others_go_on(Rig):
    rig = Rig(suite=subtick.Suite("lerobot", payload=0.2))
    read = rig.follower.read_register
    assert (np.abs(rig.goals[-1] - CENTRE)[1:3] > 0.01).all()
    rig.follower.read_register = lambda name: (
        read(name) + 32 * (name == "Status") * JOINT[1].astype(int)
    )
    rig.stand(CENTRE, 1)
    assert abs(rig.goals[-1] - CENTRE)[1] < TICK < 0.01 < abs(rig.goals[-1] - CENTRE)[2]


@pytest.mark.parametrize("name", ["pi", "mpca", "learned"])
def test_disconnect_holds_half_a_kilogram_at_full_reach(Rig, name):
    rig, far = Rig(name), np.array([0, 1.0, -1.1, 0, 0])
    rig.play(np.linspace(CENTRE, far, 60))
    for k in range(10):
        rig.arm.payload = 0.05 * (k + 1)
        rig.stand(far, 0.1)
    rig.stand(far, 3)
    height = tip_position(np.array([rig.arm.angle]))[0, 2]
    rig.robot.disconnect()
    assert np.abs(tip_position(rig.wait(2))[:, 2] - height).max() < 0.003


@pytest.mark.parametrize("family", ["reach", "hold"])
def test_a_rated_payload_is_carried_as_accurately_as_without_the_envelope(Rig, family):
    def carry(envelope):
        rig, path = Rig(bridge={"limits": Limits(payload=0.3)}), built_in_path(family, 30, 8, 0)
        if not envelope:
            rig.robot.loop.tracker.envelope.limit = lambda wanted, *_: wanted
        rig.play(path, 30)
        for k in range(6):
            rig.arm.payload = 0.05 * (k + 1)
            rig.play(path[30 + k :], 1)
        return rms(rig.play(path[36:]))

    assert carry(envelope=True) < 1.05 * carry(envelope=False)


def test_an_empty_arm_under_demonstration_gets_the_plain_goals(Rig):
    path = built_in_path("hand", 30, 5, 0)
    plain, ours = Rig("plain"), Rig(bridge={"follow": "demonstration"})
    for rig in plain, ours:
        rig.play(path, rows=1)
    assert np.array_equal(plain.goals[-150:], ours.goals[-150:])


@pytest.mark.parametrize("rows", [1, 15])
@pytest.mark.parametrize("reference", ["lerobot", "so101"])
def test_a_laden_arm_moves_as_the_reference_arm_would(Rig, reference, rows):
    path, laden = built_in_path("multisine", 30, 10, 0), subtick.Suite("lerobot", payload=0.2)
    rigs = (
        Rig("plain", suite="nominal", constants=reference),
        Rig("plain", suite=laden, seed=1),
        Rig(suite=laden, seed=1, bridge={"follow": "demonstration", "reference": reference}),
    )
    other, plain, ours = (rig.play(path, rows=rows) for rig in rigs)
    assert rms(ours - other) < rms(plain - other) / 3


@pytest.mark.parametrize("constants", ["lerobot", "stiff"])
def test_stiff_servos_demonstrate_as_the_arms_own_would(Rig, constants):
    path, arm = built_in_path("hand", 30, 4, 0), {"constants": constants, "suite": "nominal"}
    imitating = {"follow": "demonstration", "servos": "stiff"}
    rigs = Rig("plain", **arm), Rig("direct", told=constants, bridge=imitating, **arm)
    plain, ours = (rig.play(path, rows=1) for rig in rigs)
    assert rms(ours - plain) < rms(plain) / 5


def test_stiff_servos_come_and_go_without_a_jump(Rig):
    path, errors = built_in_path("hand", 30, 5, 0), []
    for servos in "stock", "stiff":
        rig = Rig(suite=subtick.Suite("lerobot", payload=0.2), bridge={"servos": servos})
        errors.append(rms(rig.play(path, rows=1)))
    rig.stand(path[-1], 2)
    here = rig.arm.angle.copy()
    rig.robot.disconnect()
    assert errors[1] < 0.85 * errors[0]
    assert (rig.follower.read_register("P_Coefficient") == 16).all()
    assert np.abs(rig.wait(1) - here).max() < 0.01


def test_the_bench_scores_what_the_bridge_runs(Rig):
    suite = subtick.Suite("teleop", payload=0, action_noise=0)
    results = subtick.evaluate("mpca", suite, 1, split="validation", engine="fast")
    path = results.trace("mpca")[0].target
    rig = Rig(start=None, suite=suite, table=None)
    rig.arm.stops[:] = [[-3], [3]]
    rig.rise(path[0])
    assert 1e3 * rms(rig.play(path, rows=1)[15:]) == pytest.approx(
        results.rows[0]["rms_mrad"], 0.15
    )
