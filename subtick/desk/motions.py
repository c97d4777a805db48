"""Motions in free air: smooth paths, hands, steps, and a roll that goes far."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.links import JOINT_RANGE
from subtick.arm.units import JOINTS, MRAD, TICK
from subtick.arrays import Floats, Records
from subtick.desk.rig import CALLER_HZ, TAPE_DT, Motion, Rig, move, through
from subtick.desk.scenario import Bound, accelerations, errors, reversals, roughness, scenario
from subtick.hardware.motions import built_in_path
from subtick.logs import TargetPath
from subtick.rms import rms
from subtick.sysid.excitation import CENTRE

_JOINT = np.eye(JOINTS)
_WINDOW_S = 1.5
_LAST_S = 60
_HAND_S = 600


def recorded_hand(paths: Sequence[TargetPath], seconds: float = _HAND_S) -> Floats:
    """Up to so many `seconds` of the `paths` at 30 Hz, (n, 5) in rad, joined by slow moves."""
    parts = [paths[0].every(1 / CALLER_HZ)]
    for path in paths[1:]:
        last, rows = parts[-1][-1], path.every(1 / CALLER_HZ)
        lasts = 0.5 + 2 * np.abs(rows[0] - last).max()
        parts += [move(last, rows[0], lasts)(np.arange(0, lasts, 1 / CALLER_HZ)), rows]
    return np.vstack(parts)[: round(seconds * CALLER_HZ)]


def _path(rig: Rig, family: str, seconds: float) -> Floats:
    return built_in_path(family, CALLER_HZ, seconds + 1, rig.setup.seed)


def _leader(rig: Rig, recorded: Floats | None) -> tuple[Motion, float]:
    """A `recorded` hand (n, 5) at 30 Hz, or a drawn one in whole ticks; and its length in s."""
    if recorded is None:
        recorded = np.rint(_path(rig, "hand", 9) / TICK) * TICK
    return through(recorded.clip(*JOINT_RANGE.T), 1 / CALLER_HZ), len(recorded) / CALLER_HZ


@scenario(
    {family: family for family in ("multisine", "reach", "policy")},
    error=Bound("mrad", 0.5, modes=["target"]),
    acceleration=Bound("rad/s²", 2, modes=["target"]),
)
def preview(rig: Rig, family: str) -> dict[str, float]:
    """A smooth path, sent in chunks."""
    motion = through(_path(rig, family, 5), 1 / CALLER_HZ)
    rig.start()
    tape = rig.play(motion, 5, rows=15)
    return {"error": rms(errors(tape, motion)), "acceleration": roughness(tape)}


@scenario(
    {"drawn": None},
    arms=("ordinary", "loose", "exact"),
    error=Bound("mrad", 0.62, modes=["target"]),
    acceleration=Bound("rad/s²", 2, 3),
)
def hand(rig: Rig, recorded: Floats | None) -> dict[str, ArrayLike]:
    """Teleoperation: the last minute's error, and each joint's acceleration in each 1.5 s."""
    motion, seconds = _leader(rig, recorded)
    rig.start(motion(np.zeros(1))[0], seconds=seconds)
    tape, window = rig.play(motion, seconds), round(_WINDOW_S / TAPE_DT)
    summed = np.cumsum(accelerations(tape) ** 2, axis=0)
    return {
        "error": rms(errors(tape, motion)[-round(_LAST_S / TAPE_DT) :]),
        "acceleration": np.sqrt(np.abs(summed[window:] - summed[:-window])[::8] / window),
    }


def _replay(rig: Rig, recorded: Floats | None, payload: float) -> tuple[float, Records]:
    """The tip's RMS distance in mm from that of the plain, unloaded arm; and the tape."""
    (motion, seconds), tapes = _leader(rig, recorded), []
    for each, mass in (rig, payload), (rig.plain_twin(), 0.0):
        each.start(motion(np.zeros(1))[0], mass, seconds)
        tapes.append(each.play(motion, seconds))
    ours, unloaded = (rig.tip(tape["angle"][: min(map(len, tapes))]) for tape in tapes)
    return 1e3 * rms(np.linalg.norm(ours - unloaded, axis=1)), tapes[0]


@scenario(
    {"drawn": None},
    arms=("exact", "ordinary"),
    distance=Bound("mm", 1, 1, ["demonstration"]),
    reversals=Bound("1/s", 1.2, 0, ["demonstration"]),
)
def replay(rig: Rig, recorded: Floats | None) -> dict[str, float]:
    """A recording is played again on the arm that made it."""
    distance, tape = _replay(rig, recorded, 0.0)
    stock = {"reversals": reversals(tape).mean()} if rig.setup.servos == "stock" else {}
    return {"distance": distance} | stock


@scenario({"drawn": None}, ("exact", "ordinary"), distance=Bound("mm", 0.4, 0, ["demonstration"]))
def laden_replay(rig: Rig, recorded: Floats | None) -> dict[str, float]:
    """The same with 200 g in the gripper."""
    return {"distance": _replay(rig, recorded, 0.2)[0]}


@scenario(
    {
        f"{name}, {form}": (way * _JOINT[joint] * size, seconds)
        for name, joint, way in (("pan", 0, 1), ("lift", 1, -1), ("elbow", 2, 1))
        for form, size, seconds in (
            ("0.8 rad", 0.8, 0.001),
            ("12° in 0.1 s", math.radians(12), 0.1),
        )
    },
    overshoot=Bound("mrad", 0, 20),
)
def step(rig: Rig, case: tuple[Floats, float]) -> dict[str, float]:
    """How far a joint goes beyond its target, or beyond where it ends if it sags past that."""
    (jump, seconds), joint = case, np.abs(case[0]).argmax()
    rig.start()
    moved = rig.play(through(np.array([CENTRE, CENTRE + jump]), seconds), 1.5)["angle"] - CENTRE
    moved = moved[:, joint] * np.sign(jump[joint])
    return {"overshoot": max(moved.max() - max(abs(jump[joint]), moved[-1]), 0) / MRAD}


def _rolled(degrees: ArrayLike) -> Floats:
    return CENTRE + np.radians(degrees)[..., None] * _JOINT[-1]


@scenario({"in motion": 1.0, "as the first action": 0.0}, ("ordinary",), miss=Bound("mrad", 1, 20))
def long_roll(rig: Rig, wait_s: float) -> dict[str, float]:
    """The roll is sent from +150° to −150°."""
    rig.connect(_rolled(np.array(150)), None, 8)
    rig.arm.stops[:, -1] = -math.pi, math.pi
    rig.stand(_rolled(np.array(150)), wait_s)
    end = _rolled(np.array(-150))
    return {"miss": abs(rig.stand(end, 5)["angle"][-1, -1] - end[-1]) / MRAD}


@scenario({"to 170°": 170}, ("ordinary",), miss=Bound("mrad", 1, 20), torque=Bound("N·m", 1, 0.5))
def wide_leader(rig: Rig, degrees: float) -> dict[str, float]:
    """The leader's roll turns far beyond the follower's range of ±102°, and comes back."""
    rig.roll_range = math.radians(102)
    rig.start()
    tape = rig.play(through(_rolled(degrees * np.sin(np.linspace(0, np.pi)) ** 2), 4 / 49), 4.5)
    return {
        "miss": abs(tape["angle"][-1, -1]) / MRAD,
        "torque": np.abs(tape["torque"][:, -1]).max(),
    }


@scenario({"at 1.2 rad/s": 1.2}, ("ordinary",), sweep=Bound("mrad", 0, 250))
def seam(rig: Rig, speed: float) -> dict[str, float]:
    """The leader's roll goes across ±180°. Under plain LeRobot the follower sweeps a turn."""
    rig.start(_rolled(np.array(140)))
    rig.arm.stops[:, -1] = -9, 9

    def flipping(time: Floats) -> Floats:
        return _rolled((140 + np.degrees(speed * np.minimum(time, 1)) + 180) % 360 - 180)

    rig.play(flipping, 1)
    return {
        "sweep": (math.pi - rig.stand(flipping(np.ones(1))[0], 1.5)["angle"][:, -1].min()) / MRAD
    }
