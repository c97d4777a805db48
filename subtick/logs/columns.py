"""A mapping from other people's column names to ours, as `--columns` gives it.

    time=stamp,goal=cmd_*,reading=enc_*

A `*` stands for the joints: by their names if the columns have those, and else in the file's order.
One joint's column may also be given alone, as in `elbow_flex.goal=c3`.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.errors import InputError
from subtick.logs.table import plain_name

_SECONDS = {"time": 1.0, "time_ms": 1e-3, "time_us": 1e-6, "time_ns": 1e-9}
_KINDS = {"goal": "goal", "reading": "pos", "pos": "pos"}
_SINGLE = {f"{j}_{key}": f"{j}_{kind}" for j in JOINT_NAMES for key, kind in _KINDS.items()}
EXAMPLE = "--columns 'time=stamp,goal=cmd_*,reading=enc_*'"


@dataclass(frozen=True)
class Columns:
    theirs: dict[str, str]  # a name or a pattern in lower case, by our key

    @classmethod
    def parse(cls, text: str | None) -> "Columns":
        theirs = {}
        for pair in filter(str.strip, (text or "").split(",")):
            key, _, name = pair.partition("=")
            if plain_name(key) not in {*_SECONDS, *_KINDS, *_SINGLE, "episode"} or not name.strip():
                raise InputError(
                    f"--columns cannot take {pair.strip()!r}; give time (or time_ms, time_us, "
                    f"time_ns), goal, reading, episode or JOINT.goal, as in {EXAMPLE}"
                )
            theirs[plain_name(key)] = name.strip().lower()
        return cls(theirs)

    @property
    def time_unit_s(self) -> float:
        return next((_SECONDS[key] for key in self.theirs if key in _SECONDS), 1.0)

    @property
    def header_words(self) -> list[str]:
        """Plain words by which to know the header line."""
        parts = (plain_name(part) for name in self.theirs.values() for part in name.split("*"))
        return [*JOINT_NAMES, *filter(None, parts)]

    def rename(self, header: list[str], source: Path) -> list[str]:
        """The plain names of the `header`'s columns, with ours for those that are mapped."""
        given = [str(name).strip().lower() for name in header]
        renamed: dict[int, str] = {}
        for key, pattern in self.theirs.items():
            glob = pattern.replace("[", "[[]")
            found = [n for n, name in enumerate(given) if fnmatchcase(name, glob)]
            if key in _KINDS:
                named = [n for j in JOINT_NAMES for n in found if j in plain_name(given[n])]
                found = named or found[: JOINTS + 1 if len(found) > JOINTS + 1 else JOINTS]
                ours = [f"{joint}_{_KINDS[key]}" for joint in JOINT_NAMES]
            else:
                ours = ["time" if key in _SECONDS else _SINGLE.get(key, key)]
            if len(found) != len(ours):
                raise InputError(
                    f"{source}: {key}={pattern} must match {len(ours)} of its columns (a gripper "
                    f"may follow the joints), which are {', '.join(given[:30])}"
                )
            renamed |= dict(zip(found, ours, strict=True))
        taken = set(renamed.values())
        plain = ("" if name in taken else name for name in map(plain_name, header))
        return [renamed.get(n, name) for n, name in enumerate(plain)]
