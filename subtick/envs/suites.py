"""Suites: what the controller is told, and how the true arm and its targets depart from it."""

import difflib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from subtick.arm.constants import BUILT_IN, ConstantsSource, as_records, load_constants
from subtick.arm.parameters import NO_STOP, PARAMETERS, allowed_range
from subtick.arm.timing import period
from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.envs import variations as vary
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S, RECORDED, Disturbance, Episodes, plain_episodes
from subtick.envs.paths import FAMILIES
from subtick.errors import InputError, look_up, require_within
from subtick.files import check_version, lower_keys, read_toml
from subtick.plugins import handed, import_function

FORMAT_VERSION = 1

Factor = float | Sequence[float]  # a value, or the two ends of a range
PathFamily = Callable[[Floats, np.random.Generator], Floats]

_LOAD = (vary.drift, vary.payload(0, 0.2))
_LEROBOT = (vary.real_spread, vary.payload(0, 0.2))
_BASES: dict[str, tuple[str, tuple[vary.Variation, ...]]] = {
    "lerobot": ("lerobot", _LEROBOT),
    "teleop": ("lerobot", (*_LEROBOT, vary.teleoperated)),
    "chunks": ("lerobot", (*_LEROBOT, vary.chunked)),
    "stiff": ("stiff", _LEROBOT),
    "odd": ("lerobot", (*_LEROBOT, vary.odd_arms)),
    "holds": ("lerobot", (vary.real_spread, vary.long_holds, vary.odd_arms)),
    "pressed": ("lerobot", (vary.real_spread, vary.long_holds, vary.pressed)),
    "nominal": ("study", ()),
    "study": ("study", (vary.study_cases,)),
    "drift": ("so101", (vary.drift,)),
    "load": ("so101", _LOAD),
    "sticky": ("sticky", (*_LOAD, vary.load_share_either_way)),
    "unseen": ("so101", (vary.drift, vary.payload(0.3, 0.4), vary.far_off)),
    "heldout": ("so101", (*_LOAD, vary.held_out_effects)),
}
_LONGER_S = {"holds": 14.0}  # a move, three seconds to settle, and ten to be judged on
# The factors beside the servo's parameters: range, unit and meaning.
OTHER_FACTORS = {
    "payload": (0, 2, "kg", "picked up and put down as in `load`"),
    "preview": (0, 3600, "s", "of the target; one value for all episodes"),
    "dropped_reads": (0, 0.9, "", "share of reads that give the last reading again"),
    "late_steps": (0, 1, "", "share of goals that are late, by up to most of a step"),
    "missed_steps": (0, 0.9, "", "share of goals that are never sent"),
    "action_noise": (0, 0.1, "rad", "standard deviation of each row that the controller is sent"),
}


class Suite:
    """A built-in suite, with any of its factors fixed or drawn from a range.

    Args:
        base: the built-in suite to start from.
        name: its name in tables; by default, the base and what differs from it.
        constants: what the controller is told, in place of the base's.
        path: a built-in family's name, or `path(time, rng)`, which maps times (rows,) in s to
            offsets (rows, 5) in rad from the episode's pose. Times are zero in the lead-in.
        disturbance: `disturbance(time, angle, speed)`, which gives torques (arms, 5) in N·m for
            the coming step, from times (arms,) in s and the true state (arms, 5).
        variations: functions of `subtick.envs.variations` to apply after the base's.
        factors: any servo parameter, or one of `OTHER_FACTORS`, such as `payload`. A pair is a
            range, drawn evenly for each episode and joint. They change the true arm, and the
            controller is told only of `bits`.
    """

    def __init__(
        self,
        base: str = "lerobot",
        name: str | None = None,
        constants: ConstantsSource | None = None,
        path: str | PathFamily | None = None,
        disturbance: Disturbance | None = None,
        variations: Sequence[vary.Variation] = (),
        **factors: Factor,
    ) -> None:
        usual, self._base_variations = look_up(_BASES, base, "suite")
        self.variations, self.path_s = tuple(variations), _LONGER_S.get(base, PATH_S)
        self.base, self.path, self.disturbance = base, path, disturbance
        self.factors = {key: _ends(key, value) for key, value in factors.items()}
        self._own_constants, self.constants = constants, constants or usual
        if isinstance(path, str):
            look_up(FAMILIES, path, "path family")
        load_constants(self.constants)
        changes = [
            f"{key}={'..'.join(f'{e:g}' for e in sorted(set(ends)))}"
            for key, ends in self.factors.items()
        ]
        own = *variations, path, disturbance
        changes += [getattr(each, "__name__", str(each)) for each in own if each]
        self.name = name or " ".join([base, *changes])

    def __repr__(self) -> str:
        return f"Suite({self.name!r})"

    def varied(self, **factors: Factor) -> "Suite":
        """The same suite under the same name, with these factors as well."""
        parts = self.base, self.name, self._own_constants, self.path, self.disturbance
        return Suite(*parts, self.variations, **cast(Any, self.factors | factors))

    def nominal(self, constants: ConstantsSource | None = None) -> ConstantsSource:
        """What a controller is told: `constants` or the suite's own, with the encoder's bits.

        A fit's joint stops are left out, since a drawn path may lie beyond them.
        """
        constants = constants or self.constants
        changes = {"low_stop": -NO_STOP, "high_stop": NO_STOP}
        changes |= {"bits": self.factors["bits"][0]} if "bits" in self.factors else {}
        told = tuple(joint.model_copy(update=changes) for joint in load_constants(constants))
        return constants if told == load_constants(constants) else told

    def draw(
        self,
        draws: Draws,
        rate_hz: float,
        constants: ConstantsSource | None = None,
        path_s: float | None = None,
    ) -> Episodes:
        """One episode for each of `draws`, around `constants` if they are given."""
        nominal = as_records(self.nominal(constants))
        episodes = plain_episodes(draws, nominal, period(rate_hz), path_s or self.path_s)
        for variation in (*self._base_variations, *self.variations):
            variation(episodes, draws)
        vary.keep_movable(episodes)
        vary.keep_integrable(episodes)
        for name, (low, high) in self.factors.items():
            if name == "payload":
                vary.payload(low, high)(episodes, draws)
            elif name == "preview":
                episodes.preview_s = low
            elif name in OTHER_FACTORS:
                episodes.world[name] = draws.uniform(f"factor {name}", low, high, ())
            else:
                episodes.servos[name] = draws.uniform(f"factor {name}", low, high)
        if isinstance(self.path, str):
            episodes.take_family(draws, self.path)
        elif self.path:
            _take_own_paths(episodes, draws, self.path)
        episodes.disturbance = self.disturbance
        return episodes


SUITES = {name: Suite(name) for name in _BASES}
SuiteSource = str | Path | Suite


def get_suite(source: SuiteSource) -> Suite:
    """The suite itself, or that of a built-in name or a TOML file."""
    if isinstance(known := handed(source) or source, Suite):
        return known
    assert not isinstance(source, Suite)
    if source in SUITES or not (Path(source).is_file() or Path(source).suffix):
        return look_up(SUITES, str(source), "suite")
    file = Path(source)
    values = lower_keys(read_toml(file), file)
    check_version(file, values.pop("version", FORMAT_VERSION), FORMAT_VERSION)
    try:
        for key in ("base", "name", "constants", "path", "disturbance"):
            if not isinstance(values.get(key, ""), str):
                raise InputError(f"{key} must be text in quotes, got {values[key]!r}")
        if "variations" in values:
            raise InputError("variations can be given in Python only")
        if values.get("constants", "lerobot") not in BUILT_IN:
            values["constants"] = str(file.parent / values["constants"])
        if ":" in values.get("path", ""):
            values["path"] = import_function(values["path"], file.parent)
        if "disturbance" in values:
            values["disturbance"] = import_function(values["disturbance"], file.parent)
        return Suite(**{"name": file.stem} | values)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def _ends(name: str, value: Any) -> tuple[float, float]:
    """A factor's lowest and highest value, checked."""
    if name not in PARAMETERS and name not in OTHER_FACTORS:
        known = [*OTHER_FACTORS, *PARAMETERS]
        close = difflib.get_close_matches(name, known) or known
        raise InputError(f"unknown factor {name!r}; choose from {', '.join(close)}")
    ends = np.atleast_1d(np.asarray(value, object)).tolist()
    numbers = all(isinstance(each, int | float | np.number) for each in ends)
    if not numbers or len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise InputError(f"{name} must be a number, or a range as [lowest, highest]; got {value!r}")
    bounds = OTHER_FACTORS[name][:2] if name in OTHER_FACTORS else allowed_range(name)
    for end in ends:
        require_within(name, end, *bounds)
    if name in ("bits", "preview") and ends[0] != ends[-1]:
        raise InputError(f"{name} takes one value, as the controller is made for it; got {value!r}")
    if name == "bits" and ends[0] != math.floor(ends[0]):
        raise InputError(f"bits must be a whole number, got {value!r}")
    return float(ends[0]), float(ends[-1])


def _take_own_paths(episodes: Episodes, draws: Draws, path: PathFamily) -> None:
    time = np.maximum(episodes.time[0], 0)
    for targets, key in zip(episodes.targets, draws.keys, strict=True):
        offsets = np.asarray(path(time, np.random.default_rng(key)), float)
        if offsets.shape != (len(time), JOINTS) or not np.isfinite(offsets).all():
            raise InputError(
                f"path(time, rng) must give finite offsets of shape {(len(time), JOINTS)} for "
                f"{len(time)} times; got shape {offsets.shape}"
            )
        targets[:] = targets[0] + offsets
    episodes.family[:] = RECORDED


def factor_unit(name: str) -> str:
    return OTHER_FACTORS[name][2] if name in OTHER_FACTORS else str(PARAMETERS[name].title)
