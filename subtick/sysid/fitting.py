"""The fit from start to end: scout on a little data, choose the model, refine on all of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subtick.arm.constants import BUILT_IN, Constants, JointConstants
from subtick.arm.dynamics import gravity_torque
from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.arrays import Floats
from subtick.errors import InputError
from subtick.logs import Segment
from subtick.rms import joint_rms
from subtick.sysid.coordinates import CORE, EXTRA, start, to_values
from subtick.sysid.free_run import free_run
from subtick.sysid.joints import idle_joints, possible_stops
from subtick.sysid.search import Search
from subtick.sysid.stretches import Stretch, as_runs, cut, duration, thin

DEFAULT = "so101"  # the constants of a joint that cannot be fitted
MAX_FITTED_S = 1000.0  # a longer log is thinned
_SCOUTED_S = 150.0
_WORTH = 0.97  # the extras, and a stop, must bring the misfit below this share
_STARTS = (
    {"dead_time": 0.01, "band": 0.002, "load_share": 0.5},
    {"dead_time": 0.04, "band": 0.012, "load_share": 0.1, "damping": 0.12},
)
_FULL_STARTS = (
    {"dead_time": 0.015, "band": 0.002, "rotor_inertia": 0.01, "max_accel": 1000},
    {"dead_time": 0.005, "band": 0.002, "rotor_inertia": 0.01, "max_accel": 45},
    {"dead_time": 0.03, "band": 0.012, "damping": 0.11, "max_accel": 1000},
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


def fit_arm(segments: list[Segment], seed: int = 0) -> Fit:
    """Fit on four fifths of the readings, and score the result on the other fifth."""
    idle = idle_joints(segments)
    active = np.array([j not in idle for j in range(JOINTS)])
    # Idle joints are sent where they really were, so that the others bear the right weight.
    segments = [replace(each, goal=np.where(active, each.goal, each.reading)) for each in segments]
    stretches, held_out = cut(segments)
    if not active.any():
        causes = "; ".join(f"{JOINT_NAMES[j]} {why}" for j, why in idle.items())
        raise InputError(
            f"no joint can be fitted: {causes}. Record with the torque on and the arm moving, "
            "as in the motion that `subtick excite` makes"
        )
    stretches = thin(stretches, MAX_FITTED_S)
    stops = possible_stops([each.part for each in stretches])

    search = Search(as_runs(thin(stretches, _SCOUTED_S)), active, stops, seed)
    point = _scout(search)
    search.runs = as_runs(stretches)
    for reach in (1.0, 0.5, 0.3) if search.exact else (1.0, 1.0):
        search.rescale(point)
        point = search.descend(point, steps=12, reach=reach)
    _drop_needless_stops(search, point)

    constants = _constants(point, search)
    names = np.array([each.name for each in CORE + EXTRA][: point.shape[1]])
    pose = np.concatenate([each.reading for each in segments])
    weight = np.abs(gravity_torque(pose, np.zeros(len(pose)))).max(axis=0)
    errors = {whole: free_run(constants, whole) - whole.reading for whole in segments}
    return Fit(
        constants,
        idle,
        undetermined=[
            [name for name in names[row].tolist() if getattr(joint, name) is not None]
            for joint, row in zip(constants, search.undetermined(point), strict=True)
        ],
        sag=weight / [joint.kp for joint in constants],
        fitted_s=duration(stretches),
        held_out=held_out,
        errors=[errors[each.whole][each.start : each.stop] for each in held_out],
    )


def _scout(search: Search) -> Floats:
    """A point near the best, from several starts. It has the extras only if they earn it."""
    core = _best_descent(search, [start(CORE, **values) for values in _STARTS])
    if search.exact:
        return core
    full = _best_descent(search, [start(CORE + EXTRA, **values) for values in _FULL_STARTS])
    misfits = [search.misfit(point[None])[0, search.active].sum() for point in (core, full)]
    return full if misfits[1] < _WORTH * misfits[0] else core


def _best_descent(search: Search, starts: list[Floats]) -> Floats:
    points = np.array([search.descend(each, steps=6, reach=2) for each in starts])
    point = points[search.loss(points).sum(axis=1).argmin()]
    search.rescale(point)
    return search.descend(point, steps=6)


def _drop_needless_stops(search: Search, point: Floats) -> None:
    """Friction and sag also leave a joint short of its goal."""
    for end, j in np.argwhere(np.isfinite(search.stops)):
        stop, with_it = search.stops[end, j], search.misfit(point[None])[0, j]
        search.stops[end, j] = stop * np.inf
        if with_it < _WORTH * search.misfit(point[None])[0, j]:
            search.stops[end, j] = stop


def _constants(point: Floats, search: Search) -> Constants:
    values = to_values(point) | {"low_stop": search.stops[0], "high_stop": search.stops[1]}

    def joint(j: int) -> JointConstants:
        known = {name: each[j] for name, each in values.items() if np.isfinite(each[j])}
        return JointConstants(**{name: float(f"{value:.4g}") for name, value in known.items()})

    return tuple(joint(j) if search.active[j] else BUILT_IN[DEFAULT][j] for j in range(JOINTS))
