"""What each of the plug-in's modes gains, and what it costs in wear, on the desk's arms.

A drawn hand sends whole ticks at 30 Hz for 20 s, on each arm. A figure is the mean over the arms.
"""

import numpy as np
from tables import publish

from subtick.arm.links import JOINT_RANGE
from subtick.arm.units import TICK
from subtick.desk.rig import ARMS, CALLER_HZ, PLAIN, Driver, Rig, Setup, through
from subtick.desk.scenario import errors, reversals, roughness
from subtick.desk.verdicts import quietly
from subtick.hardware.motions import built_in_path
from subtick.rms import rms

SECONDS = 20
MODES = {
    "plain LeRobot": (PLAIN, "stock"),
    "`demonstration`": (Driver("learned", "demonstration"), "stock"),
    "`target`": (Driver("learned", "target"), "stock"),
    "plain LeRobot, stiff": (PLAIN, "stiff"),
    "`target`, stiff": (Driver("learned", "target"), "stiff"),
}
FIGURES = {
    "error, mrad": "{:.0f}",
    "acceleration, rad/s²": "{:.1f}",
    "motor torque, N·m": "{:.2f}",
    "goal reversals a second": "{:.1f}",
}


def figures(driver, servos, arm):
    hand = built_in_path("hand", CALLER_HZ, SECONDS + 1, ARMS.index(arm))
    motion = through((np.rint(hand / TICK) * TICK).clip(*JOINT_RANGE.T), 1 / CALLER_HZ)
    rig = Rig(driver, arm, Setup(servos=servos))
    with quietly():
        rig.start(motion(np.zeros(1))[0], 0.0, SECONDS)
        tape = rig.play(motion, SECONDS)
    return rms(errors(tape, motion)), roughness(tape), rms(tape["torque"]), reversals(tape).mean()


def row(mode):
    means = np.mean([figures(*MODES[mode], arm) for arm in ARMS], axis=0)
    cells = zip(FIGURES.items(), means, strict=True)
    return {"mode": mode} | {name: form.format(mean) for (name, form), mean in cells}


if __name__ == "__main__":
    publish("wear", [row(mode) for mode in MODES])
