"""What the plug-in would gain on a fitted arm, and the flags to use. All of it is simulated."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rich import box
from rich.table import Table

from subtick.arm.constants import DEFAULT, FIRMWARE, load_constants
from subtick.arm.links import JOINT_RANGE
from subtick.arm.parameters import USUAL_P
from subtick.arrays import Floats
from subtick.desk import Check, Driver, Rig, Setup, run_desk
from subtick.desk.report import describe
from subtick.desk.rig import PLAIN, TAPE_DT, through
from subtick.desk.scenario import MODES
from subtick.desk.verdicts import quietly
from subtick.logs import Segment
from subtick.rms import rms
from subtick.sysid.stretches import LONGEST_S, Stretch, thin

CONTROLLERS = ("learned", "mpca")  # in order of preference
PAYLOADS = (0.0, 0.2)  # kg
_PLAYED_S = 60.0
_CLEARLY = 0.5  # share of a preferred choice's excess that another must stay under
_USES = {
    "target": "To teleoperate, and to record new datasets",
    "demonstration": "To replay plain recordings, or run a policy that was trained on them",
}


@dataclass(frozen=True)
class Choice:
    """One way to run the plug-in, and how it did at the desk."""

    driver: Driver
    setup: Setup
    checks: list[Check]

    @property
    def failures(self) -> list[Check]:
        """The worst first."""
        return sorted((each for each in self.checks if not each.passed), key=lambda c: -c.share)

    @property
    def excess(self) -> float:
        """How far it is beyond the bounds, all told; zero if it passes."""
        return sum(math.log(check.share) for check in self.failures)

    @property
    def flags(self) -> str:
        flags = {"type": "subtick", "follow": self.driver.follow}
        if self.setup.constants != DEFAULT:
            flags["constants"] = str(self.setup.constants)
        if self.driver.follow == "target":  # a demonstration needs none
            flags["controller"] = str(self.driver.controller)
        return shlex.join(f"--robot.{name}={value}" for name, value in flags.items())


@dataclass(frozen=True)
class Advice:
    """Errors are RMS distances of the tip in mm, one for each of `PAYLOADS`, by way to follow."""

    choices: list[Choice]
    seconds: float
    from_actions: dict[str, list[float]]
    from_recording: dict[str, list[float]]  # which is the motion of the plain, empty arm

    def as_table(self) -> Table:
        title = (
            f"The tip's RMS error in mm, simulated on this fit and {self.seconds:.0f} s of the log"
        )
        table = Table("", title=title, box=box.SIMPLE_HEAD, pad_edge=False)
        for origin in ("actions", "recording"):
            for mass in PAYLOADS:
                load = f"{mass * 1e3:.0f} g" if mass else "empty"
                table.add_column(f"from the\n{origin},\n{load}", justify="right")
        for name, errors in self.from_actions.items():
            table.add_row(name, *(f"{each:.1f}" for each in errors + self.from_recording[name]))
        return table

    def as_text(self) -> str:
        return "\n\n".join(map(_recommend, self.choices))


def advise(file: Path, actions: Sequence[Segment], stiff: bool = False) -> Advice:
    """For the arm whose constants are in `file`, on the goals of `actions`.

    Stiff servos are the owner's choice, so an arm that was fitted `stiff` gets LeRobot's registers.
    """
    stock = {"p_gain": USUAL_P, "acceleration": FIRMWARE["acceleration"]} if stiff else {}
    setup = Setup(
        str(file), tuple(joint.model_copy(update=stock) for joint in load_constants(file))
    )
    choices, motions = choose(setup), _sample(actions)
    runs = {"plain LeRobot": (PLAIN, setup)}
    runs |= {f"follow={each.driver.follow}": (each.driver, each.setup) for each in choices}
    tips = {
        name: [np.hstack([_play(*run, mass, each) for each in motions]) for mass in PAYLOADS]
        for name, run in runs.items()
    }
    asked, recorded = tips["plain LeRobot"][0]

    def distances(origin: Floats) -> dict[str, list[float]]:
        return {
            name: [1e3 * rms(np.linalg.norm(true - origin, axis=1)) for _, true in loads]
            for name, loads in tips.items()
        }

    seconds = sum(each.duration for each in motions)
    return Advice(choices, seconds, distances(asked), distances(recorded))


def choose(fitted: Setup) -> list[Choice]:
    """For each mode, the first that passes the short desk on the fitted arm, or else the nearest.

    The fit is tried with each controller, and then the default constants on the same arm.
    """
    candidates = [(name, fitted) for name in CONTROLLERS]
    candidates.append((CONTROLLERS[0], replace(fitted, constants=DEFAULT)))
    best: dict[str, Choice] = {}
    for name, setup in candidates:
        checks = run_desk([name], setup, effort="short", jobs=None)
        for mode in MODES:
            own = [check for check in checks if check.follow == mode]
            choice = Choice(Driver(name, mode), setup, own)
            if mode not in best or choice.excess < _CLEARLY * best[mode].excess:
                best[mode] = choice
        if not any(choice.failures for choice in best.values()):
            break
    return list(best.values())


def _recommend(choice: Choice) -> str:
    use, count = _USES[choice.driver.follow], len(choice.checks)
    if failures := choice.failures:
        return (
            f"{use}: nothing passes the whole short desk on this arm. These flags come nearest, "
            f"and fail {len(failures)} of {count} checks:\n  {choice.flags}\n"
            f"The worst failure: {describe(failures[0])}."
        )
    spurned = " The fit does not, so leave it out." * (choice.setup.constants == DEFAULT)
    return f"{use}: these flags pass the short desk's {count} checks.{spurned}\n  {choice.flags}"


def _sample(actions: Sequence[Segment]) -> list[Segment]:
    """Stretches from all over the log, in which something moves."""
    stretches = [
        Stretch(each, rows[0], rows[-1] + 1)
        for each in actions
        for rows in np.array_split(range(len(each.goal)), math.ceil(each.duration / LONGEST_S))
    ]
    return [stretch.part for stretch in thin(stretches, _PLAYED_S)]


def _play(driver: Driver, setup: Setup, payload: float, actions: Segment) -> Floats:
    """Where the actions put the tip, and where it truly is: (2, n, 3) in m."""
    rows = actions.goal.clip(*JOINT_RANGE.T)
    rig, motion = Rig(driver, "exact", setup), through(rows, actions.dt)
    rig.start(rows[0], payload, actions.duration)
    time = np.arange(0, actions.duration - 0.1, TAPE_DT)
    with quietly():
        angle = rig.play(motion, actions.duration)["angle"][: len(time)]
    return np.array([rig.tip(motion(time)), rig.tip(angle)])
