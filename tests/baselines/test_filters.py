import numpy as np
import pytest
from filterpy.kalman import KalmanFilter
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import truncnorm

from subtick import InputError, make_controller
from subtick.arm.constants import JointConstants, as_records
from subtick.arm.units import READING_VARIANCE, TICK
from subtick.baselines.observers.ekf import Ekf, EkfSettings, cut_gaussian
from subtick.baselines.observers.fixed_gain import AlphaBeta, Eso, WHat
from subtick.baselines.observers.kalman import Kalman, KalmanSettings
from subtick.baselines.planners.direct import Direct
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.envs.draws import Draws
from subtick.envs.simulation import Simulation
from subtick.envs.suites import SUITES

DT, KP = 1 / 30, 16
LINEAR = as_records((JointConstants(kp=KP, damping=1.7, dead_time=0, band=0, dry=0),) * 5)
ZERO, SEEN, ONE = np.zeros((1, 5)), np.ones((1, 5), bool), np.ones(1, bool)


def started(observer_class, settings=None):
    model = JointModel(LINEAR, 1, DT)
    model.start(ONE, ZERO, ZERO[None])
    model.follow(ZERO[None])
    observer = observer_class(model, settings)
    observer.start(ONE, ZERO)
    return observer


def filterpy_twin(inertia, s):
    """The pan joint's filter, from the equation of motion and eight Euler substeps."""
    h = DT / 8
    gain = h / (inertia + h * 1.7 / KP)
    speed_row = np.array([-gain, 1 - gain * 1.7 / KP, gain])
    substep = np.array([[1, 0, 0] + h * speed_row, speed_row, [0, 0, 1]])
    move = np.eye(4)
    move[:2, :3] = np.linalg.matrix_power(substep, 8)[:2]
    move[:2, 3] = move[:2, 2]
    fade, twin = np.exp(-DT / s.fast_s), KalmanFilter(4, 1, 1)
    twin.F, twin.H, twin.R = move @ np.diag([1, 1, fade, 1]), np.eye(1, 4), READING_VARIANCE
    twin.B = move[:, 2:3] * [[1], [1], [0], [0]]
    sources = np.diag([0, 0, s.fast_nm**2 * (1 - fade**2), s.slow_nm**2 * DT])
    twin.Q = (move @ sources @ move.T + twin.B @ twin.B.T * s.white_nm**2 / DT) / KP**2
    twin.Q[0, 0] += s.angle_rad**2 * DT
    twin.P = np.diag([READING_VARIANCE, 0, (s.fast_nm / KP) ** 2, (s.start_nm / KP) ** 2])
    return twin


def compare_with_filterpy(observer, settings, variance, tolerance):
    twin = filterpy_twin(observer.model.joints["inertia"][0, 0], settings)
    twin.R, rng = variance, np.random.default_rng(0)
    for step in range(100):
        goal, reading = rng.normal(0, 0.01, 2)
        observer.model.remember(ZERO + goal)
        estimate = observer.update(ZERO + reading, SEEN & (step % 7 != 3))
        twin.predict(goal)
        twin.update(None if step % 7 == 3 else reading)
        ours = observer.filters[0, 0]
        assert ours["x"][:4] == pytest.approx(twin.x.ravel(), rel=tolerance, abs=tolerance * 0.01)
        assert ours["P"][:4, :4] == pytest.approx(twin.P, rel=tolerance, abs=0)
        assert observer.extras["angle_sigma"][0, 0] ** 2 == pytest.approx(
            twin.P[0, 0], tolerance, 0
        )
        assert estimate.w[0, 0, 0] == pytest.approx(twin.F[2, 2] * ours["x"][2] + ours["x"][3])


def test_kalman_is_filterpys_on_a_linear_joint():
    """To five digits, since the joint model steps in single precision."""
    observer = started(Kalman, {"least_slope": 1})
    compare_with_filterpy(observer, KalmanSettings(), READING_VARIANCE, 1e-5)


def test_ekf_is_filterpys_when_its_extras_are_off_and_the_tick_is_blurred():
    blur = 5 * TICK
    off = dict.fromkeys(EkfSettings._fields, 0.0) | KalmanSettings()._asdict()
    off |= {"blur_rad": blur, "least_slope": 1}
    compare_with_filterpy(started(Ekf, off), KalmanSettings(), blur**2 + READING_VARIANCE, 1e-3)


@given(st.floats(-40, 40), st.floats(0.05, 30))
def test_the_cut_gaussian_has_scipys_moments(low, width):
    mean, variance, _ = cut_gaussian(low, low + width)
    assert mean == pytest.approx(truncnorm.mean(low, low + width), abs=0.03)
    assert variance == pytest.approx(truncnorm.var(low, low + width), abs=0.003)


def test_alphabeta_moves_four_tenths_of_the_way():
    observer = started(AlphaBeta)
    observer.state[..., 0] = 0.0112
    observer.model.remember(ZERO + 0.0112)
    assert observer.update(ZERO + 0.0123, SEEN).angle[0, 0] == pytest.approx(0.01164)


def test_w_hat_finds_a_torque_with_its_time_constant():
    controller = Controller(Direct, WHat, LINEAR, DT)
    episodes = SUITES["nominal"].draw(Draws.of("test", 0, [0]), 30)
    episodes.servos[:], episodes.targets[:], episodes.start_error[:] = LINEAR, 0, 0
    episodes.world["push"], episodes.world["push_until"] = 0.8, 10
    sim, found = Simulation(episodes), []
    for _ in range(90):
        sim.step(controller.step(sim.reading, sim.preview(1)))
        found.append(controller.estimate.w[0, 0, 0] / (0.8 / KP))
    assert found[14] == pytest.approx(0, abs=0.02)
    assert 0.45 < found[15 + 10] < 0.75  # 1 − 1/e, a time constant after the push
    assert found[-1] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("name", ["mpca", "mpc+ekf"])
def test_innovations_are_unbiased_and_of_the_size_that_the_filter_expects(name):
    episodes = SUITES["drift"].draw(Draws.of("validation", 9, np.arange(32)), 30)
    sim, controller, scaled = Simulation(episodes), make_controller(name, "so101"), []
    for _ in range(episodes.steps):
        sim.step(controller.step(sim.reading, sim.preview(13)))
        observer = controller.observer
        # The angle's gain is P / (P + R), and the innovation's variance is P + R.
        noise = READING_VARIANCE if name == "mpca" else observer.settings.blur_rad**2
        variance = noise / (1 - observer.filters["gain"][..., 0]) + READING_VARIANCE * (
            name != "mpca"
        )
        variance = np.where(controller.guard.seen, variance, np.inf)
        scaled.append((observer.innovation / np.sqrt(variance))[episodes.family > 0])
    scaled = np.array(scaled[30:])
    assert abs(scaled.mean()) < 0.05
    assert 0.5 < scaled.std() < 1.5
    assert abs(np.mean(scaled[1:] * scaled[:-1]) / scaled.var()) < 0.4


@given(st.sampled_from([Kalman, Ekf]), st.integers(0, 999), st.sampled_from([0, 2, 40]))
def test_covariance_stays_positive_whatever_it_reads(observer_class, seed, roughness):
    rng, controller = np.random.default_rng(seed), Controller(Direct, observer_class, LINEAR, DT)
    for reading in rng.integers(-roughness, roughness + 1, (150, 5)).cumsum(axis=0):
        controller.step(reading, rng.normal(0, 0.05, (3, 5)))
    covariance = controller.observer.filters["P"]
    assert covariance == pytest.approx(covariance.swapaxes(-1, -2), rel=1e-6, abs=1e-16)
    assert np.linalg.eigvalsh(covariance).min() > -1e-15


@pytest.mark.parametrize("bandwidth", [8, 25])
def test_the_eso_has_its_three_poles_at_its_bandwidth(bandwidth):
    observer = started(Eso, {"bandwidth": bandwidth})
    twin = filterpy_twin(observer.model.joints["inertia"][0, 0], KalmanSettings())
    step = twin.F[np.ix_([0, 1, 3], [0, 1, 3])]
    error_step = (np.eye(3) - np.outer(observer.gains()[0, 0], [1, 0, 0])) @ step
    assert np.poly(error_step) == pytest.approx(np.poly([np.exp(-bandwidth * DT)] * 3), abs=1e-9)


def test_particles_keep_within_the_tick_and_estimate_finer_than_it():
    episodes = SUITES["drift"].draw(Draws.of("validation", 9, np.arange(4)), 30, path_s=3)
    sim, errors = Simulation(episodes), []
    controller = make_controller("mpc+particle", "so101")
    for _ in range(episodes.steps):
        goal = controller.step(sim.reading, sim.preview())
        off = controller.observer.particles[..., 0] / TICK - sim.reading[..., None]
        assert np.abs(off[controller.guard.seen]).max() <= 0.5 + 1e-6
        errors.append([controller.estimate.angle - sim.angle, sim.reading * TICK - sim.angle])
        sim.step(goal)
    ours, reading = np.square(errors).mean(axis=(0, 2, 3))
    assert ours < reading


def test_a_subclass_that_changes_nothing_is_tuned_as_its_parent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ekf_kin.py").write_text(f"from {Ekf.__module__} import Ekf\nclass Same(Ekf): pass")
    ours, theirs = map(make_controller, ("mpc+ekf", "mpc+ekf_kin:Same"))
    assert theirs.observer.settings == ours.observer.settings != EkfSettings()
    assert theirs.planner.settings == ours.planner.settings
    with pytest.raises(InputError, match="an Observer, which has no weights"):
        make_controller("mpc+ekf_kin:Same@hybrid")
