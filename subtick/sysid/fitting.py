"""The fit from start to end: scout on a little data, choose the model, refine on all of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subtick.arm.constants import BUILT_IN, DEFAULT, FIRMWARE, Constants
from subtick.arm.dynamics import gravity_torque
from subtick.arm.links import WEIGHT_BEARING
from subtick.arm.parameters import NO_STOP, PARAMETERS, USUAL_P, JointConstants, allowed_range
from subtick.arm.units import JOINTS, MRAD, TICK
from subtick.arrays import Floats, Mask
from subtick.errors import InputError, require_within
from subtick.logs import Segment
from subtick.rms import joint_rms
from subtick.sysid.coordinates import Coordinates
from subtick.sysid.free_run import free_run
from subtick.sysid.joints import (
    NEVER_FOLLOWS,
    as_they_were,
    describe_idle,
    idle_joints,
    possible_stops,
)
from subtick.sysid.search import Search
from subtick.sysid.stretches import Stretch, as_runs, cut, duration, thin

MAX_FITTED_S = 1000.0  # a longer log is thinned
_SCOUTED_S = 150.0
_WORTH = 0.97  # a stop, or a lower torque limit, must bring the misfit below this share
_SHOWN = 0.9  # the same for a loaded joint's own backlash, where chance alone gives several %
# Plain logs hardly tell the laws apart, and a controller does. Real arms have the firmware's, so
# the ideal one must bring the misfit below this share.
_CLEARLY = 0.6

# Joints fitted from public logs have a kp of 11 to 29 N·m/rad and no dead band, and on most
# stretches the model misses them by under 13 mrad.
PLAUSIBLE_KP = 7.0, 40.0
_WIDEST_BAND, _LARGEST_ERROR = 0.02, 0.025  # rad

_MOTOR = ("kp", "damping", "dead_time", "dry", "load_share", "stiction", "sigma")
_EXTRA = ("rotor_inertia", "stribeck_speed", "acceleration", "zero")

# Each law, and the values that its search starts from.
_IDEAL = (
    Coordinates((*_MOTOR, "band")),
    {"dead_time": 0.01, "band": 0.002, "load_share": 0.5, "damping": 0.08},
    {"dead_time": 0.04, "band": 0.012, "load_share": 0.1, "damping": 0.12},
)
_REAL = (
    Coordinates((*_MOTOR, *_EXTRA, "backlash", "gear_stiffness", "d_gain"), **FIRMWARE, grip=1),
    {"dead_time": 0.015, "rotor_inertia": 0.01, "damping": 0.06, "acceleration": 2000},
    {"dead_time": 0.008, "rotor_inertia": 0.01, "damping": 0.06, "acceleration": 254},
)


@dataclass(frozen=True)
class Fit:
    constants: Constants
    idle: dict[int, str]  # the joints that kept their default constants, and why
    undetermined: list[list[str]]  # for each joint, the constants that the log leaves open
    sag: Floats  # (5,) rad, the largest in the log
    fitted_s: float
    held_out: list[Stretch]
    errors: list[Floats]  # (n, 5) rad for each held-out stretch: free run minus reading

    @property
    def fitted_joints(self) -> list[int]:
        return [j for j in range(JOINTS) if j not in self.idle]

    @cached_property
    def held_out_rms(self) -> Floats:
        """(5,) rad."""
        pairs = zip(self.errors, self.held_out, strict=True)
        return joint_rms([error[stretch.part.measured] for error, stretch in pairs])

    @cached_property
    def faults(self) -> dict[int, str]:
        """The joints that were driven and did not act as a servo does, and how."""
        faults = {j: why for j, why in self.idle.items() if why == NEVER_FOLLOWS}
        usual_error = np.median([joint_rms([each]) for each in self.errors], axis=0)
        for j in self.fitted_joints:
            joint = self.constants[j]
            if usual_error[j] > _LARGEST_ERROR:
                faults[j] = f"strays {usual_error[j] / MRAD:.0f} mrad from the model"
            elif not PLAUSIBLE_KP[0] <= joint.kp <= PLAUSIBLE_KP[1]:
                faults[j] = f"would need a kp of {joint.kp:.0f} N·m/rad"
            elif joint.band > _WIDEST_BAND:
                faults[j] = f"would need a dead band of {joint.band / MRAD:.0f} mrad"
        return dict(sorted(faults.items()))

    def without(self, joints: dict[int, str]) -> "Fit":
        """With the default constants for these joints, for these reasons."""
        pairs = enumerate(zip(self.constants, BUILT_IN[DEFAULT], strict=True))
        constants = tuple(default if j in joints else own for j, (own, default) in pairs)
        return replace(self, constants=constants, idle=self.idle | joints)


def fit_arm(
    segments: list[Segment], seed: int = 0, p_gain: float = USUAL_P, goal_profile: bool = True
) -> Fit:
    """Fit on four fifths of the readings, and score the result on the other fifth.

    `goal_profile` is false if the servos' acceleration limit was off.
    """
    require_within("the P register", p_gain, *allowed_range("p_gain"))
    idle = idle_joints(segments)
    active = np.array([j not in idle for j in range(JOINTS)])
    segments = as_they_were(segments, idle)
    stretches, held_out = cut(segments)
    if not active.any():
        raise InputError(
            f"no joint can be fitted: {describe_idle(idle)}. Record with the torque on and the arm "
            "moving, as in the motion that `subtick excite` makes"
        )
    stretches = thin(stretches, MAX_FITTED_S)
    stops = possible_stops([each.part for each in stretches])

    registers = {"p_gain": p_gain} | ({} if goal_profile else {"acceleration": 0.0})
    search, point = _scout(as_runs(thin(stretches, _SCOUTED_S)), active, stops, seed, registers)
    search.runs = as_runs(stretches)
    for reach in (1.0, 0.5, 0.3) if search.exact else (1.0, 1.0):
        search.rescale(point)
        point = search.descend(point, steps=12, reach=reach)
    _drop_needless_stops(search, point)
    _find_torque_limits(search, point)
    _share_backlash(search, point)

    constants = _constants(point, search)
    names = np.array(search.space.names)
    pose = np.concatenate([each.reading for each in segments])
    weight = np.abs(gravity_torque(pose, np.zeros(len(pose)))).max(axis=0)
    errors = {whole: free_run(constants, whole) - whole.reading for whole in segments}
    fit = Fit(
        constants,
        idle,
        undetermined=[
            [name for name in names[row].tolist() if name != "zero" or j in WEIGHT_BEARING]
            for j, row in enumerate(search.undetermined(point))
        ],
        sag=weight / [joint.kp for joint in constants],
        fitted_s=duration(stretches),
        held_out=held_out,
        errors=[errors[each.whole][each.start : each.stop] for each in held_out],
    )
    return fit.without(fit.faults) if len(fit.faults) == 1 < len(fit.fitted_joints) else fit


def _scout(
    runs: list[Segment], active: Mask, stops: Floats, seed: int, registers: dict[str, float]
) -> tuple[Search, Floats]:
    """The law that suits the log, and a point near its best."""
    found = []
    for space, *starts in (_IDEAL, _REAL):
        free = [name for name in space.names if name not in registers]
        space = Coordinates(free, **space.fixed | registers)
        search = Search(space, runs, active, stops, seed)
        found.append((search, _best_descent(search, list(map(space.point, starts)))))
        if search.exact:
            return found[-1]
    found[0][0].scale = search.scale
    ideal, real = (each.misfit(point[None])[0, active].sum() for each, point in found)
    return found[0] if ideal < _CLEARLY * real else found[1]


def _best_descent(search: Search, starts: list[Floats]) -> Floats:
    points = np.array([search.descend(each, steps=6, reach=2) for each in starts])
    point = points[search.loss(points).sum(axis=1).argmin()]
    search.rescale(point)
    return search.descend(point, steps=6)


def _drop_needless_stops(search: Search, point: Floats) -> None:
    """Friction and sag also leave a joint short of its goal."""
    for end, j in np.argwhere(np.abs(search.stops) < NO_STOP):
        stop, with_it = search.stops[end, j], search.misfit(point[None])[0, j]
        search.stops[end, j] = np.sign(stop) * NO_STOP
        if with_it < _WORTH * search.misfit(point[None])[0, j]:
            search.stops[end, j] = stop


def _find_torque_limits(search: Search, point: Floats) -> None:
    """A weak supply shows only in the fastest moves, where no slope leads to it."""
    shares = np.linspace(1, 0.5, 16)
    search.torque_share = shares[:, None]
    misfit = search.misfit(np.repeat(point[None], len(shares), axis=0))
    search.torque_share = shares[np.where(misfit < _WORTH * misfit[0], misfit, misfit[0]).argmin(0)]


def _share_backlash(search: Search, point: Floats) -> None:
    """A joint whose weight never leaves one flank shows no backlash, so it gets the others'."""
    free = search.active & ~np.isin(range(JOINTS), WEIGHT_BEARING)
    if "backlash" in search.space.names and free.any():
        column, shared = search.space.names.index("backlash"), point.copy()
        shared[search.active & ~free, column] = point[free, column].mean()
        own, with_shared = search.misfit(np.array([point, shared]))
        point[:] = np.where((own < _SHOWN * with_shared)[:, None], point, shared)


def _constants(point: Floats, search: Search) -> Constants:
    servos = search.servos(point)

    def joint(j: int) -> JointConstants:
        return JointConstants(**{name: _short(servos[name][j]) for name in PARAMETERS})

    return tuple(joint(j) if search.active[j] else BUILT_IN[DEFAULT][j] for j in range(JOINTS))


def _short(value: float) -> float:
    """To four digits; but a tick stays a tick, or the firmware would round otherwise."""
    return TICK if value == TICK else float(f"{value:.4g}")
