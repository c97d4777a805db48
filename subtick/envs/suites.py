"""Suites: what the controller is told, and how the true arm and its targets depart from it."""

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from subtick.arm.constants import BUILT_IN, ConstantsSource, as_records, load_constants
from subtick.arm.parameters import NO_STOP
from subtick.arm.timing import period
from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.arrays import Floats
from subtick.envs import variations as vary
from subtick.envs.draws import Draws
from subtick.envs.effects import EFFECTS, Effect
from subtick.envs.episodes import PATH_S, RECORDED, Disturbance, Episodes, Sensor, plain_episodes
from subtick.envs.factors import Factor, apply_factors, checked_factors
from subtick.envs.paths import DRAWING, FAMILIES
from subtick.envs.tip import joint_angles
from subtick.errors import InputError, look_up, require_within
from subtick.files import check_version, lower_keys, read_toml
from subtick.plugins import handed, import_function

FORMAT_VERSION = 1

PathFamily = Callable[[Floats, np.random.Generator], Floats]

_LOAD = (vary.drift, vary.payload(0, 0.2))
_LEROBOT = (vary.real_spread, vary.payload(0, 0.2))
_BASES: dict[str, tuple[str, tuple[vary.Variation, ...]]] = {
    "lerobot": ("lerobot", _LEROBOT),
    "settled": ("lerobot", _LEROBOT),
    "teleop": ("lerobot", (*_LEROBOT, vary.teleoperated)),
    "chunks": ("lerobot", (*_LEROBOT, vary.chunked)),
    "drawing": ("lerobot", (vary.real_spread, vary.drawing)),
    "stiff": ("stiff", _LEROBOT),
    "odd": ("lerobot", (*_LEROBOT, vary.odd_arms)),
    "holds": ("lerobot", (vary.real_spread, vary.long_holds, vary.odd_arms)),
    "pressed": ("lerobot", (vary.real_spread, vary.long_holds, vary.pressed, vary.uneven_steps)),
    "nominal": ("study", ()),
    "study": ("study", (vary.study_cases,)),
    "drift": ("so101", (vary.drift,)),
    "load": ("so101", _LOAD),
    "sticky": ("sticky", (*_LOAD, vary.load_share_either_way)),
    "unseen": ("so101", (vary.drift, vary.payload(0.3, 0.4), vary.far_off)),
    "heldout": ("so101", (*_LOAD, vary.held_out_effects)),
}
_SECONDS = {"holds": (14.0, 0.0), "settled": (120.0, 60.0)}  # `path_s` and `unscored_s`
_FUNCTIONS = ("path", "tip_path", "disturbance", "sensor")


class Suite:
    """A built-in suite, with any of its factors fixed or drawn from a range.

    Args:
        base: the built-in suite to start from.
        name: its name in tables; by default, the base and what differs from it.
        constants: what the controller is told, in place of the base's.
        path: a built-in family's name, or `path(time, rng)`, which maps times (rows,) in s to
            offsets (rows, 5) in rad from the episode's pose. Times are zero in the lead-in.
        disturbance: `disturbance(time, angle, speed, rng)`, which gives torques (arms, 5) in N·m
            for the coming step, from times (arms,) in s and the true state (arms, 5). `rng` is a
            `Noise`, and the function may leave it out.
        variations: functions of `subtick.envs.variations` to apply after the base's.
        tip_path: like `path`, but it gives the tip's positions (rows, 3) in m: forward from the
            base, to the left, and up from the table.
        sensor: `sensor(angle, rng)`, which maps true angles (arms, 5) to those that the encoders
            see, in rad. They are then rounded to `bits`. `rng` is a `Noise`.
        path_s: the length of a path in s, in place of the base's.
        unscored_s: for how long at its start the error does not count.
        factors: any servo parameter, or one of `OTHER_FACTORS`, such as `payload`. A pair is a
            range, drawn evenly for each episode and joint. `elbow_flex={"backlash": 0.01}` sets
            one joint's. They change the true arm, and the controller is told only of `bits`.
    """

    def __init__(
        self,
        base: str = "lerobot",
        name: str | None = None,
        constants: ConstantsSource | None = None,
        path: str | PathFamily | None = None,
        disturbance: Disturbance | None = None,
        variations: Sequence[vary.Variation] = (),
        *,
        tip_path: PathFamily | None = None,
        sensor: Sensor | None = None,
        path_s: float | None = None,
        unscored_s: float | None = None,
        **factors: Factor | Mapping[str, Factor],
    ) -> None:
        usual, self._base_variations = look_up(_BASES, base, "suite")
        self.base, self.constants, self.variations = base, constants or usual, tuple(variations)
        self.path, self.tip_path = path, tip_path
        self.disturbance, self.sensor = disturbance, sensor
        usual_s, usually_unscored_s = _SECONDS.get(base, (PATH_S, 0.0))
        self.path_s = usual_s if path_s is None else path_s
        self.unscored_s = usually_unscored_s if unscored_s is None else unscored_s
        self.factors = checked_factors(factors)
        self._removed: tuple[Effect, ...] = ()
        self._check()
        changes = [
            f"{key}={'..'.join(f'{e:g}' for e in sorted(set(ends)))}"
            for key, ends in self.factors.items()
        ]
        changes += [_name(each) for each in (*variations, *self._functions.values())]
        changes += [f"{self.unscored_s:g}..{self.path_s:g} s"] * bool(path_s or unscored_s)
        self.name = name or " ".join([base, *changes])

    def __repr__(self) -> str:
        return f"Suite({self.name!r})"

    @property
    def _functions(self) -> dict[str, Any]:
        return {key: each for key in _FUNCTIONS if (each := getattr(self, key)) is not None}

    def _check(self) -> None:
        load_constants(self.constants)
        for key, each in self._functions.items():
            if key == "path" and isinstance(each, str):
                look_up(FAMILIES, each, "path family")
            elif not callable(each):
                raise InputError(f"{key} must be a function, got {each!r}")
        if self.path and self.tip_path:
            raise InputError("give a path or a tip_path, not both")
        for key in ("path_s", "unscored_s"):
            if not isinstance(getattr(self, key), int | float):
                raise InputError(f"{key} must be a number, got {getattr(self, key)!r}")
        require_within("path_s", self.path_s, 1, 3600)
        require_within("unscored_s", self.unscored_s, 0, self.path_s - 0.5)

    def varied(self, **factors: Factor) -> "Suite":
        """The same suite under the same name, with these factors as well."""
        twin = copy.copy(self)
        twin.factors = self.factors | checked_factors(factors)
        return twin

    def without(self, effect: str) -> "Suite":
        """The same episodes without one of `EFFECTS`. The controller is told that it is gone."""
        twin = copy.copy(self)
        twin.name = f"{self.name} without {effect}"
        twin._removed += (look_up(EFFECTS, effect, "effect"),)
        return twin

    def nominal(self, constants: ConstantsSource | None = None) -> ConstantsSource:
        """What a controller is told: `constants` or the suite's own, with the encoders' bits.

        A fit's joint stops are left out, since a drawn path may lie beyond them.
        """
        constants, told = constants or self.constants, []
        for name, joint in zip(JOINT_NAMES, load_constants(constants), strict=True):
            bits = self.factors.get(f"{name}.bits") or self.factors.get("bits") or [joint.bits]
            changes = {"low_stop": -NO_STOP, "high_stop": NO_STOP, "bits": bits[0]}
            for effect in self._removed:
                changes |= effect.servos
            told.append(joint.model_copy(update=changes))
        return constants if tuple(told) == load_constants(constants) else tuple(told)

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
        apply_factors(episodes, draws, self.factors)
        if isinstance(self.path, str):
            episodes.take_family(draws, self.path)
        elif self.path:
            episodes.targets[:] = episodes.targets[:, :1] + _own_paths(episodes, self.path, JOINTS)
            episodes.family[:] = RECORDED
        elif self.tip_path:
            episodes.targets[:] = joint_angles(_own_paths(episodes, self.tip_path, 3))
            episodes.family[:] = DRAWING
        episodes.disturbance, episodes.sensor = self.disturbance, self.sensor
        episodes.unscored_s = self.unscored_s
        for effect in self._removed:
            effect.remove(episodes)
        return episodes

    def as_table(self) -> dict[str, Any] | None:
        """What `get_suite` makes this suite from; None if it holds what a file cannot name."""
        functions = {key: _import_name(each) for key, each in self._functions.items()}
        in_python = self.variations or self._removed or isinstance(self.constants, tuple)
        if in_python or not all(functions.values()):
            return None
        constants = self.constants
        constants = constants if constants in BUILT_IN else Path(str(constants)).absolute()
        table = {"base": self.base, "name": self.name, "constants": str(constants)}
        seconds = {"path_s": self.path_s, "unscored_s": self.unscored_s}
        return table | seconds | functions | {key: list(ends) for key, ends in self.factors.items()}


def _name(code: Any) -> str:
    code = code.func if isinstance(code, partial) else code
    return code if isinstance(code, str) else getattr(code, "__name__", type(code).__name__)


def _import_name(code: Any) -> str | None:
    """`module:name`, if another process can find `code` by it. A family's name is its own."""
    if isinstance(code, str):
        return code
    module, name = getattr(code, "__module__", ""), _name(code)
    found = module != "__main__" and getattr(sys.modules.get(module), name, None) is code
    return f"{module}:{name}" if found else None


def _own_paths(episodes: Episodes, path: PathFamily, columns: int) -> Floats:
    time, paths = np.maximum(episodes.time[0], 0), []
    for key in episodes.world["key"]:
        paths.append(rows := np.asarray(path(time, np.random.default_rng(key)), float))
        if rows.shape != (len(time), columns) or not np.isfinite(rows).all():
            raise InputError(
                f"{_name(path)}(time, rng) must give finite values of shape "
                f"{(len(time), columns)} for {len(time)} times; got shape {rows.shape}"
            )
    return np.array(paths)


SUITES = {name: Suite(name) for name in _BASES}
SuiteSource = str | Path | Suite | dict[str, Any]


def get_suite(source: SuiteSource) -> Suite:
    """The suite itself, or that of a built-in name, a TOML file, or a dict like such a file."""
    if isinstance(source, dict):
        return _from_table(source, Path.cwd())
    if isinstance(known := handed(source) or source, Suite):
        return known
    assert not isinstance(source, Suite)
    if str(source).startswith("python:"):
        raise InputError(
            f"{source} was made in Python from code that cannot be imported; "
            "run that program again, or move its functions into a module"
        )
    if source in SUITES or not (Path(source).is_file() or Path(source).suffix):
        return look_up(SUITES, str(source), "suite")
    file = Path(source)
    values = lower_keys(read_toml(file), file)
    check_version(file, values.pop("version", FORMAT_VERSION), FORMAT_VERSION)
    try:
        return _from_table({"name": file.stem} | values, file.parent)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def _from_table(table: dict[str, Any], folder: Path) -> Suite:
    """Constants and functions are looked for in `folder`."""
    values = dict(table)
    for key in ("base", "name", "constants", *_FUNCTIONS):
        if not isinstance(values.get(key, ""), str):
            raise InputError(f"{key} must be text in quotes, got {values[key]!r}")
    if "variations" in values:
        raise InputError("variations can be given in Python only")
    if values.get("constants", "lerobot") not in BUILT_IN:
        values["constants"] = str(folder / values["constants"])
    for key in _FUNCTIONS:
        if key in values and (key != "path" or ":" in values[key]):
            values[key] = import_function(values[key], folder)
    return Suite(**values)
