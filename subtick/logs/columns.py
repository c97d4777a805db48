"""A mapping from other people's column names to ours, as `--columns` gives it.

    time=stamp,goal=cmd_*,reading=enc_*

A `*` stands for the joints: by their names, else by their numbers, else in the file's order.
One joint's column may also be given alone, as in `elbow_flex.goal=c3`.
"""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from subtick.arm.units import JOINT_NAMES, JOINTS
from subtick.errors import InputError
from subtick.logs.table import plain_name

_SECONDS = {"time": 1.0, "time_ms": 1e-3, "time_us": 1e-6, "time_ns": 1e-9}
_KINDS = {"goal": "goal", "reading": "pos", "pos": "pos"}
_SINGLE = {f"{j}_{key}": f"{j}_{kind}" for j in JOINT_NAMES for key, kind in _KINDS.items()}
_PLACE_OF_WORD = {"base": 0, "pan": 0, "lift": 1, "elbow": 2, "roll": 4}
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
        orders: dict[frozenset[str], list[str]] = {}
        for key, pattern in self.theirs.items():
            glob = pattern.replace("[", "[[]")
            found = [n for n, name in enumerate(given) if fnmatchcase(name, glob)]
            if key in _KINDS:
                labels = {n: _label(given[n], pattern) for n in found}
                found = _in_joint_order(labels)
                order = [labels[n] for n in found]
                if _is_doubtful(order) or orders.setdefault(frozenset(order), order) != order:
                    names = ", ".join(given[n] for n in found)
                    raise InputError(
                        f"{source}: cannot tell the joint of each of {names}; "
                        f"name each column, as in {JOINT_NAMES[0]}.{key}=NAME"
                    )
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


def _label(name: str, pattern: str) -> str:
    """What the `*` stands for, in plain words."""
    label = name.removeprefix(pattern.partition("*")[0]).removesuffix(pattern.rpartition("*")[2])
    return "_".join(re.findall(r"[a-z0-9]+", label))


def _in_joint_order(labels: dict[int, str]) -> list[int]:
    """The columns by their labels, without a gripper."""
    named = [n for joint in JOINT_NAMES for n, label in labels.items() if joint in label]
    if len(named) >= JOINTS:
        return named
    found = [n for n, label in labels.items() if not {"gripper", "jaw"} & {*label.split("_")}]
    numbers = {_numbers(labels[n]): n for n in found}
    if len(numbers) == len(found) and all(numbers):
        found = [numbers[each] for each in sorted(numbers)]
    return found[:JOINTS] if len(labels) == JOINTS + 1 else found


def _is_doubtful(order: list[str]) -> bool:
    """Whether five labels skip a number, or have a joint's word in another's place."""
    if len(order) != JOINTS:
        return False
    numbers = list(map(_numbers, order))
    counted = all(numbers) and len(set(numbers)) == JOINTS
    skips = counted and len({b[-1] - a[-1] for a, b in pairwise(numbers)}) > 1
    words = ((j, word) for j, label in enumerate(order) for word in label.split("_"))
    misplaced = any(_PLACE_OF_WORD.get(word, j) != j for j, word in words)
    return (skips or misplaced) and not all(map(str.count, order, JOINT_NAMES))


def _numbers(label: str) -> tuple[int, ...]:
    """Those in a label. A single letter counts as one."""
    return (
        (ord(label),)
        if len(label) == 1 and label.isalpha()
        else tuple(map(int, re.findall(r"\d{1,9}", label)))
    )
