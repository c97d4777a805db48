"""Whether a fit can be trusted with an arm, and if not, the likely cause."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from subtick.arm.constants import as_records
from subtick.arm.dynamics import gravity_torque
from subtick.arm.links import WEIGHT_BEARING
from subtick.arm.parameters import USUAL_P
from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.logs import Segment
from subtick.rms import rms
from subtick.sysid.fitting import PLAUSIBLE_KP, Fit
from subtick.sysid.joints import describe_idle

POOR = 0.5  # share of goal minus reading that the free run may leave unexplained
_QUICKEST_S = 0.066  # arms fitted from public logs follow 75 ms late or more


class Verdict(NamedTuple):
    usable: bool
    reason: str

    def __str__(self) -> str:
        return f"Verdict: {'usable' if self.usable else 'NOT USABLE'}. {self.reason}"


def judge(fit: Fit) -> Verdict:
    joints, servos = fit.fitted_joints, as_records(fit.constants)
    segments = list({stretch.whole: None for stretch in fit.held_out})
    if _has_old_zeros(segments):
        return Verdict(
            False,
            "The arm sags as if its zeros were those of LeRobot's old calibration (lift = 90° − "
            "new, elbow = new + 90°). Calibrate with a current LeRobot, and record again.",
        )
    kp = np.median(servos["kp"][[j for j in joints if j in WEIGHT_BEARING] or joints])
    if kp > PLAUSIBLE_KP[1]:
        return Verdict(
            False,
            f"With a kp of {kp:.0f} N·m/rad, the arm sags far less than an STS3215 does. The log "
            "was probably recorded through the bridge, and holds its targets in place of the goals "
            "that it sent; fit the bridge's own log. If you have raised P, give --p-gain.",
        )
    drive = servos["kp"] * (1 - servos["load_share"] * servos["motor_share"])  # less its friction
    delay = np.median((servos["damping"] / drive + servos["dead_time"])[joints])
    if delay < _QUICKEST_S:
        return Verdict(
            False,
            f"The arm follows its goals within {delay * 1e3:.0f} ms, and an STS3215 at P = "
            f"{USUAL_P} takes 75 or more. The log's clock is probably wrong: LeRobot labels a "
            "dataset with the fps that was asked for, even if its loop ran slower. Record with "
            "`subtick excite`, which measures time. If you have raised P, give --p-gain.",
        )
    if (share := unexplained_share(fit)) > POOR:
        return Verdict(
            False,
            f"The model leaves {share:.0%} of goal minus reading unexplained. The arm probably "
            "touched or carried something for much of the log, or max_relative_target clipped its "
            "goals. Record the motion of `subtick excite` with an empty gripper.",
        )
    if fit.faults.keys() & joints or len(fit.faults) > 1:
        return Verdict(
            False,
            f"These joints do not act as an STS3215 does: {describe_idle(fit.faults)}. The servos "
            "probably did not get the logged goals, or the motion is too simple to tell. Record "
            "the motion of `subtick excite`.",
        )
    reason = (
        f"On most held-out stretches, the model explains {1 - share:.0%} of goal minus reading."
    )
    if sum("dead_time" in names for names in fit.undetermined) > JOINTS / 2:
        reason += " The dead time is only guessed; the motion of `subtick excite` shows it."
    return Verdict(True, reason)


def unexplained_share(fit: Fit) -> float:
    """The median over held-out stretches, so that a contact or two does not decide it."""
    shares = []
    for error, stretch in zip(fit.errors, fit.held_out, strict=True):
        part, joints = stretch.part, fit.fitted_joints
        shares.append(rms(error[:, joints]) / (rms((part.goal - part.reading)[:, joints]) + 1e-9))
    return float(np.median(shares))


def _has_old_zeros(segments: list[Segment]) -> bool:
    """Whether gravity explains the gaps clearly better once the log is read in the old way."""
    sign, offset = np.array([1, -1, 1, 1, 1]), np.array([0, 1, -1, 0, 0]) * np.pi / 2
    angle = np.concatenate([each.reading for each in segments])
    gap = np.concatenate([each.goal - each.reading for each in segments])
    speed = np.concatenate([np.gradient(each.reading, each.dt, axis=0) for each in segments])
    as_new, as_old = (
        _misfit(angle, speed, gap),
        _misfit(sign * angle + offset, sign * speed, sign * gap),
    )
    return as_old < 0.9 * as_new


def _misfit(angle: Floats, speed: Floats, gap: Floats) -> float:
    """Of the lift's and the elbow's gaps, as lag, friction and a sag of one stiffness for both."""
    weight = gravity_torque(angle, np.zeros(len(angle)))
    terms = np.stack([each[:, 1:3].ravel() for each in (weight, speed, np.sign(speed))], axis=1)
    return float(nnls(terms, gap[:, 1:3].ravel())[1])
