import mujoco
import numpy as np
import pytest

from subtick import Suite
from subtick.arm.contact import tip_along
from subtick.arm.dynamics import cos_and_sin, tip_position
from subtick.arm.links import load_model
from subtick.arm.units import TICK, to_ticks
from subtick.envs import variations as vary
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES
from subtick.eval.holds import score_holds, settled


def draw(suite, arms=20):
    return SUITES.get(suite, suite).draw(Draws.of("test", 0, np.arange(arms)), 30)


def test_the_tips_slopes_are_mujocos_jacobian():
    model, rng, jacobian = load_model(), np.random.default_rng(0), np.empty((3, 5))
    data, body, way = mujoco.MjData(model), model.body("payload").id, (0.36, -0.48, 0.8)
    for data.qpos in rng.uniform(-2, 2, (20, 5)):
        mujoco.mj_forward(model, data)
        mujoco.mj_jacBody(model, data, jacobian, None, body)
        distance, slopes = tip_along(*cos_and_sin(data.qpos), way)
        assert [distance, *slopes] == pytest.approx([data.xpos[body] @ way, *(way @ jacobian)])


def test_a_hand_pushes_as_a_spring_does_and_only_while_it_presses():
    episodes = draw(Suite("nominal", path="hold", variations=[vary.pressed], dry=0), 12)
    world, sim, rows = episodes.world, Simulation(episodes), []
    for _ in range(episodes.steps):
        sim.step(sim.goal)
        along = (tip_position(sim.angle.copy()) * world["press_direction"]).sum(axis=1)
        rows.append([along, sim.contact_force])
    along, force = np.moveaxis(rows, 1, 0)
    last = (world["press_until"] * 30).astype(int) + 13, np.arange(12)
    given = along[last] - along[40]
    assert given.min() > 0
    assert force[last] == pytest.approx(
        world["press_stiffness"] * (world["press_depth"] - given), 0.02
    )
    assert not force[:50].any()
    assert not force[152:].any()


def test_odd_arms_come_in_turn_and_each_alone():
    odd, usual = draw("odd"), draw("lerobot")
    kinds = [draw(Suite(variations=[kind])) for kind in vary.ODD_ARMS.values()]
    same = [(k.servos == odd.servos).all(axis=1) & (k.world == odd.world) for k in kinds]
    assert np.sum(same, axis=1).tolist() == [4] * 5
    assert np.array_equal(kinds[1].servos["kp"], 2 * usual.servos["kp"])
    assert (odd.nominal == usual.nominal).all()


def test_holds_end_on_a_tick_or_between_with_and_without_a_load():
    episodes = draw("holds")
    on_tick = np.isclose(episodes.targets[:, -1], to_ticks(episodes.targets[:, -1]) * TICK)
    cases = set(zip(on_tick.sum(axis=1), episodes.world["payload"], strict=True))
    assert cases == {(ticks, mass) for ticks in (0, 5) for mass in (0, 0.2, 0.4)}
    assert settled(episodes.targets.swapaxes(0, 1), 1 / 30)[: episodes.steps].sum(0).min() >= 299


def test_missed_steps_keep_the_last_goal_and_late_ones_add_their_mean_delay():
    def ramp(**factors):
        sim, rows = Simulation(draw(Suite("nominal", path="hold", **factors), 40)), []
        for goal in sim.goal + np.arange(90)[:, None, None] * [10, 0, 0, 0, 0]:
            sim.step(goal)
            rows.append([goal[:, 0] != sim.goal[:, 0], sim.angle[:, 0] / (300 * TICK)])
        return np.mean(rows[30:], axis=(0, 2))

    assert ramp(missed_steps=0.2)[0] == pytest.approx(0.2, abs=0.03)
    assert (ramp() - ramp(late_steps=0.5))[1] == pytest.approx(0.5 * (1 / 30 - 0.008) / 2, rel=0.1)


def test_a_holds_scores_start_3_s_after_the_target_last_moved():
    target, step = np.zeros((100, 1, 5)), np.arange(100.0)[:, None, None] * np.ones(5)
    target[:10, 0, 0] = 1
    goal = step // 5 % 2 * [1, 0, 0, 0, 0] + step * [0, 1, 0, 0, 0]
    holds = score_holds(settled(target, 0.1), goal, step / 1000, -step, 0.1)
    assert holds.reversals.tolist() == [[10, 0, 0, 0, 0]]
    assert np.array(holds)[[0, 2, 3], 0, 0] == pytest.approx([6, 0.059, 69.5])
