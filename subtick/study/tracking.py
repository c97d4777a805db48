"""The series' closed-loop experiments, on MuJoCo. Only the load step uses our tuned settings."""

from collections.abc import Callable
from functools import partial

import numpy as np

from subtick.arm.constants import BUILT_IN, Constants, as_records
from subtick.arm.units import MRAD, TICK, to_ticks
from subtick.baselines.observers.fixed_gain import AlphaBeta, WHat
from subtick.baselines.observers.raw import Raw
from subtick.baselines.planners.direct import Direct
from subtick.baselines.planners.mpc import Mpc
from subtick.baselines.planners.pi import Pi
from subtick.control.controller import Controller
from subtick.control.model import JointModel
from subtick.control.observer import Observer
from subtick.control.planner import Planner
from subtick.controllers import make_controller
from subtick.envs.episodes import Episodes
from subtick.envs.simulation import Simulation
from subtick.eval.metrics import Scores
from subtick.eval.oracle import Oracle
from subtick.eval.rollout import Rollout, run_episodes
from subtick.logs import Segment
from subtick.rms import rms
from subtick.study.rows import FITTED, ONE_EPISODE, RATE_HZ, Row, Size
from subtick.sysid.excitation import excitation
from subtick.sysid.fitting import fit_arm

PAYLOAD_KG = 0.15
PICK_UP_S, PUT_DOWN_S = 1.5, 4.0
_SHORT_LOG_S = 24


def run(
    planner: Callable[[JointModel], Planner],
    observer: type[Observer],
    episodes: Episodes,
    nominal: Constants | None = None,
) -> Rollout:
    constants = episodes.nominal[0] if nominal is None else as_records(nominal)
    return run_episodes(Controller(planner, observer, constants, episodes.dt), episodes)


def nominal_rows(size: Size) -> list[Row]:
    episodes = size.test_episodes()
    direct = Scores.of(run(Direct, Raw, episodes))
    raw, blended = (Scores.of(run(FITTED, observer, episodes)) for observer in (Raw, AlphaBeta))
    oracle = Oracle(Controller(FITTED, Raw, episodes.nominal[0], episodes.dt))
    perfect = Scores.of(run_episodes(oracle, episodes))
    best, jitter = blended.rms_mrad, blended.jitter_mrad
    return [
        Row.near("direct", "direct, mrad", 37.2, direct.rms_mrad, 0.15),
        Row("raw", "fitted+raw, mrad", "0.398", raw.rms_mrad, high=0.7),
        Row("alphabeta", "fitted+alphabeta, mrad", "0.268", best, high=0.32),
        Row("perfect", "fitted, perfect sensor, mrad", "0.228", perfect.rms_mrad, high=best),
        Row("raw_jitter", "fitted+raw: jitter, mrad", "39.1", raw.jitter_mrad),
        Row("alphabeta_jitter", "fitted+alphabeta: jitter", "5.9", jitter, high=raw.jitter_mrad),
    ]


def data_rows(size: Size) -> list[Row]:
    """`fitted+raw` on constants that `subtick fit` found in a short log and in a long one."""
    episodes = size.test_episodes()
    long, short = (
        Scores.of(run(FITTED, Raw, episodes, fit_arm([_record(seconds)]).constants)).rms_mrad
        for seconds in (size.long_log_s, _SHORT_LOG_S)
    )
    figure = "fitted+raw, fit to {:g} s, mrad".format
    return [
        Row("long_log", figure(size.long_log_s), "", long),
        Row("short_log", figure(_SHORT_LOG_S), "the same", short, 0.9 * long, 1.1 * long),
    ]


def _record(seconds: float) -> Segment:
    """The log that a `study` arm gives under the motion of `subtick excite`."""
    goal, episodes = excitation(RATE_HZ, seconds), ONE_EPISODE.test_episodes()
    episodes.targets[:] = goal[0]
    sim, reading = Simulation(episodes, "mujoco"), np.empty_like(goal)
    for k, ticks in enumerate(to_ticks(goal)):
        reading[k] = sim.reading[0] * TICK
        sim.step(ticks[None])
    return Segment(f"{seconds:g} s", episodes.dt, goal, reading, np.ones(len(goal), bool))


def swing_rows() -> list[Row]:
    """The pan swings 0.1 rad at 1 Hz from the zero pose, with a payload and 33 ms of dead time."""
    late = tuple(joint.model_copy(update={"dead_time": 0.033}) for joint in BUILT_IN["study"])
    episodes = ONE_EPISODE.test_episodes(late)
    _carry(episodes, -1e9, 1e9)
    episodes.targets[:] = 0
    episodes.targets[..., 0] = 0.1 * np.sin(2 * np.pi * np.maximum(episodes.time, 0))
    direct, pi = (rms(run(each, Raw, episodes).error[..., 0]) / MRAD for each in (Direct, Pi))
    return [
        Row.near("swing_direct", "swung pan: direct, mrad", 65.5, direct, 0.1),
        Row("swing_pi", "swung pan: pi, mrad", "11.0", pi, high=16),
    ]


def load_step(size: Size) -> dict[str, Rollout]:
    """An exact `so101` arm picks up a payload. `mpc` has the series' slow ŵ, and `mpca`'s plan."""
    episodes = size.test_episodes("so101")
    _carry(episodes, PICK_UP_S, PUT_DOWN_S)
    mpca = make_controller("mpca", "so101")
    planner = partial(Mpc, settings=mpca.planner.settings._asdict())
    mpc = Controller(planner, WHat, mpca.constants, mpca.dt)
    return {"mpc": run_episodes(mpc, episodes), "mpca": run_episodes(mpca, episodes)}


def load_step_rows(size: Size) -> list[Row]:
    mpc, mpca = (rms(rollout.error) / MRAD for rollout in load_step(size).values())
    return [
        Row("load_mpc", "load step: mpc, mrad", "3.7", mpc),
        Row("load_mpca", "load step: mpca, mrad", "2.5", mpca, high=mpc),
    ]


def _carry(episodes: Episodes, pick_up_s: float, put_down_s: float) -> None:
    world = episodes.world
    world["payload"], world["pick_up"], world["put_down"] = PAYLOAD_KG, pick_up_s, put_down_s
