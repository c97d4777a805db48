"""The targets that people really send, against plain LeRobot on the same simulated arm."""

import functools

import numpy as np
import pytest

import subtick
from subtick.arm.dynamics import tip_position
from subtick.eval.metrics import acceleration
from subtick.hardware.follower import KEYS
from subtick.hardware.motions import built_in_path
from subtick.logs import read_targets
from subtick.rms import rms
from subtick.sysid.excitation import CENTRE

JOINT = np.eye(5)


@pytest.fixture(params=["pi", "mpca", "learned"])
def name(request):
    return request.param


def accel(rig, steps):
    return rms(acceleration(np.array(rig.angles), 1 / rig.rate)[-steps:])


@pytest.mark.parametrize(
    ("joint", "way", "depth"), [(2, 1, 0.01), (2, 1, 0.045), (1, -1, 0.045), (0, 1, 0.025)]
)
def test_a_target_inside_an_obstacle(Rig, name, joint, way, depth):
    def press(name):
        rig, target = Rig(name), CENTRE + 0.15 * way * JOINT[joint]
        stops = rig.arm.stops.copy()
        rig.arm.stops[int(way > 0), joint] = target[joint] - way * depth
        rig.play(np.linspace(CENTRE, target, 15), rows=1)
        rig.stand(target, 10)
        torque = (way * np.array(rig.torques)[-9 * 30 :, joint]).max()
        rig.arm.stops[:] = stops
        return torque, (way * rig.stand(target, 2)[:, joint]).max(), rig.events

    (plain, _, _), (torque, overshoot, events) = press("plain"), press(name)
    assert torque < plain + 0.5
    assert overshoot < 0.015
    assert ("contact" in events, events[-1]) == (True, "")


def test_a_target_below_the_table(Rig, name):
    def press(name):
        rig, low = Rig(name), CENTRE + np.array([0, 0.3, 0.3, 0.2, 0])
        rig.arm.table = tip_position(low[None])[0, 2] + 0.012
        rig.play(np.linspace(CENTRE, low, 30), rows=1)
        rig.stand(low, 4)
        return np.array(rig.torques)[-90:, 1:4].max(axis=0), rig.events

    (plain, _), (torque, events) = press("plain"), press(name)
    assert (torque < plain + 0.5).all()
    assert "contact" in events


@pytest.mark.parametrize("family", ["reach", "hold"])
def test_300_g_is_carried_as_accurately_as_without_the_contact_rule(Rig, name, family):
    def carry(rule):
        rig, path = Rig(name), built_in_path(family, 30, 8, 0)
        if not rule:
            rig.robot.tracker.contacts.watch = lambda *_: None
        rig.play(path, 30)
        for k in range(6):
            rig.arm.payload = 0.05 * (k + 1)
            rig.play(path[30 + k :], 1)
        return rms(rig.play(path[36:]))

    assert carry(rule=True) < 1.05 * carry(rule=False)


@pytest.fixture(scope="module")
def hands(Rig, public_data):
    """Scores on recorded hands that nothing was tuned on: error, acceleration and events."""
    paths = read_targets(public_data / "lerobot-v3", side="right", episodes="20-23").paths

    @functools.cache
    def score(name):
        errors, accels, events = [], [], set()
        for target in (path.every(1 / 30) for path in paths):
            rig = Rig(name, start=target[0], table=None)
            errors.append(rig.play(target.clip(*rig.arm.stops), rows=1))
            accels.append(accel(rig, len(target)))
            events |= set(rig.events)
        return rms(np.vstack(errors)), rms(accels), events

    return score


def test_a_recorded_hand_one_action_a_step(hands, name):
    (plain_error, plain_accel, _), (error, our_accel, events) = hands("plain"), hands(name)
    print(name, error / plain_error, our_accel / plain_accel)
    assert "shook" not in events
    assert our_accel < 1.5 * plain_accel
    assert error < (0.65 if name == "learned" else 0.9) * plain_error


@pytest.mark.parametrize("noise", [0.001, 0.005, 0.01])
def test_a_standing_target_with_noise(Rig, name, noise):
    plain, ours = Rig("plain"), Rig(name)
    for rig in plain, ours:
        rig.play(CENTRE + np.random.default_rng(0).normal(0, noise, (180, 5)), rows=1)
    assert accel(ours, 180) < 1.5 * accel(plain, 180)


@pytest.mark.parametrize("size", [0.15, 0.5])
def test_five_times_a_second_a_chunk_starts_late(Rig, name, size):
    time = np.arange(300)[:, None] / 30
    path = CENTRE + size * np.sin(time * np.linspace(1, 2.5, 5)) * np.minimum(time, 1) ** 2
    plain, ours = Rig("plain"), Rig(name)
    for step in range(240):
        rows = np.arange(step, step + 20)
        late = 3 * np.exp((step // 6 * 6 - rows) / 6)
        for rig in plain, ours:
            rig.send(np.transpose([np.interp(rows - late, range(300), each) for each in path.T]))
    assert accel(ours, 200) < 1.5 * accel(plain, 200)


@pytest.mark.parametrize(("rows", "beyond"), [(15, 0.01), (1, 0.05)])
@pytest.mark.parametrize(("joint", "speed"), [(0, 1), (0, 1.5), (2, 1.5), (1, -1.2)])
def test_actions_that_stop_in_mid_move(Rig, name, rows, beyond, joint, speed):
    time = np.arange(20)[:, None] / 30
    path = CENTRE + speed * np.where(time < 0.2, time**2 / 0.4, time - 0.1) * JOINT[joint]

    def overshoot(name):
        rig = Rig(name)
        rig.play(path, rows=rows)
        return (np.sign(speed) * (rig.wait(0.5) - path[-1])[:, joint]).max(initial=0)

    assert overshoot(name) < overshoot("plain") + beyond


def test_one_action_and_a_sleep_arrives(Rig, name):
    rig = Rig(name)
    rig.send(CENTRE[None] + 0.4)
    assert np.abs(rig.wait(2)[-1] - CENTRE - 0.4).max() < 0.035  # as near as friction lets it


@pytest.mark.parametrize("rate", [24, 60])
def test_a_30_hz_controller_is_right_at_another_rate(Rig, name, rate):
    rig, path = Rig(name, rate=rate), built_in_path("multisine", rate, 4, 0)
    made_for_it = Rig(name, start=None, rate=rate)
    made_for_it.robot.use(subtick.make_controller(name, rate_hz=rate))
    made_for_it.rise(CENTRE)
    error, best = (rms(each.play(path, rows=rate)[:-10]) for each in (rig, made_for_it))
    assert 1 / rig.robot.dt == pytest.approx(rate, rel=0.01)
    assert error < 1.2 * best


def test_a_rate_that_no_controller_serves_is_refused_and_the_arm_holds(Rig, name):
    rig = Rig(name)
    rig.rate = 10
    with pytest.raises(subtick.InputError, match="10 times a second"):
        rig.stand(CENTRE, 2)
    assert np.abs(rig.wait(1) - CENTRE).max() < 0.02


def test_a_roll_that_flips_at_the_seam_waits_there(Rig, name):
    rig = Rig(name)
    rig.arm.stops[:, 4] = -9, 9
    roll = np.linspace(0, 3.6, 90)
    rig.play(CENTRE + np.angle(np.exp(1j * roll))[:, None] * JOINT[4], rows=1)
    rig.stand(CENTRE + (3.6 - 2 * np.pi) * JOINT[4], 2)
    assert np.array(rig.angles)[-60:, 4].min() > 2.9
    assert rig.events[-1] == "seam"


def test_a_target_in_the_wrong_unit_is_refused_before_the_arm_moves(Rig, name):
    rig = Rig(name)
    goal = rig.arm.goal.copy()
    with pytest.raises(subtick.InputError, match="radians"):
        rig.robot.track(np.degrees(CENTRE))
    with pytest.raises(subtick.InputError, match="degrees"):
        rig.robot.send_action(dict.fromkeys(KEYS, 2048.0))
    assert (rig.arm.goal == goal).all()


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


@pytest.mark.parametrize("rows", [1, 15])
def test_following_a_demonstration_keeps_a_laden_arm_on_the_unloaded_ones_motion(Rig, name, rows):
    path, laden = built_in_path("multisine", 30, 10, 0), subtick.Suite("lerobot", payload=0.2)
    rigs = (
        Rig("plain", suite="nominal"),
        Rig("plain", suite=laden, seed=1),
        Rig(name, suite=laden, seed=1, bridge={"follow": "demonstration"}),
    )
    reference, plain, ours = (rig.play(path, rows=rows) for rig in rigs)
    assert rms(ours - reference) < rms(plain - reference) / 3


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
