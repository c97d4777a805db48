"""Random numbers that depend on the episode alone, never on its batch or on earlier draws.

Every number is a hash of (episode key, name, index), by the SplitMix64 finaliser of Steele,
Lea and Flood (2014).
"""

import itertools
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.errors import InputError, look_up, require_within
from subtick.jit import inline, kernel

Keys = NDArray[np.uint64]
Shape = tuple[int, ...]

SPLITS = {"train": 1, "validation": 2, "test": 3}
_OWN_NOISE = 1 << 42  # keeps a `Noise` apart from the episode's other draws


@inline
def mix(key: np.uint64, index: int) -> np.uint64:
    z = key + (np.uint64(index) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def unit(key: np.uint64, index: int) -> float:
    """Uniform in (0, 1)."""
    return (float(mix(key, index) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def normal(key: np.uint64, index: int) -> float:
    """Standard normal, by Box and Muller."""
    radius = math.sqrt(-2 * math.log(unit(key, 2 * index)))
    return radius * math.cos(math.tau * unit(key, 2 * index + 1))


@kernel
def _mix_each(keys: Keys, indices: NDArray[np.int64]) -> Keys:
    mixed = np.empty_like(keys)
    for n in range(len(keys)):
        mixed[n] = mix(keys[n], indices[n])
    return mixed


@kernel
def _units(keys: Keys, name: int, count: int) -> Floats:
    units = np.empty((len(keys), count))
    for n in range(len(keys)):
        key = mix(keys[n], name)
        for index in range(count):
            units[n, index] = unit(key, index)
    return units


def check_seed(seed: ArrayLike) -> None:
    for extreme in (np.min(seed), np.max(seed)):
        require_within("a seed", extreme, 0, 2**63 - 1)


class Draws:
    """The random numbers of n episodes. Each method returns shape (n, *shape)."""

    def __init__(self, keys: Keys, turn: NDArray[np.int64]) -> None:
        self.keys = keys
        self.turn = turn  # counts up from arm to arm, for what episodes take in turn

    @classmethod
    def of(cls, split: str, seed: ArrayLike, arm: ArrayLike, episode: ArrayLike = 0) -> "Draws":
        """The draws of each arm's `episode`-th episode under `seed`; the three broadcast."""
        check_seed(seed)
        columns = np.array(np.broadcast_arrays(seed, arm, episode), np.int64).reshape(3, -1)
        keys = np.full(columns.shape[1], look_up(SPLITS, split, "split"), np.uint64)
        seeded = _mix_each(keys, columns[0])
        turn = (seeded >> np.uint64(40)).astype(np.int64) + columns[1] + columns[2]
        return cls(_mix_each(_mix_each(seeded, columns[1]), columns[2]), turn)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, episodes: Mask) -> "Draws":
        return Draws(self.keys[episodes], self.turn[episodes])

    def uniform(self, name: str, low: float, high: float, shape: Shape = (JOINTS,)) -> Floats:
        units = _units(self.keys, zlib.crc32(name.encode()), math.prod(shape))
        return (low + (high - low) * units).reshape(len(self), *shape)

    def log_uniform(self, name: str, low: float, high: float, shape: Shape = (JOINTS,)) -> Floats:
        return np.exp(self.uniform(name, math.log(low), math.log(high), shape))

    def within(self, name: str, bound: float, shape: Shape = (JOINTS,)) -> Floats:
        return self.uniform(name, -bound, bound, shape)

    def normal(self, name: str, shape: Shape = (JOINTS,)) -> Floats:
        return ndtri(self.uniform(name, 0, 1, shape))

    def chance(self, name: str, probability: float, shape: Shape = (1,)) -> Mask:
        return self.uniform(f"{name}?", 0, 1, shape) < probability


class Noise:
    """Random numbers for your own sensor or disturbance, with a row for each arm.

    They are new at each call and each step, and the same for every controller that meets the
    episode. `size` is (arms, 5) by default, and must start with the number of arms.
    """

    def __init__(self, keys: Keys, steps: NDArray[np.int64], use: str) -> None:
        self._keys, self._use, self._calls = keys, use, itertools.count()
        self._draws = Draws(_mix_each(keys, _OWN_NOISE + steps), steps)

    @property
    def episode(self) -> "Noise":
        """Numbers that stay the same throughout the episode, such as a sensor's offset."""
        return Noise(self._keys, np.full(len(self._keys), -1), f"{self._use} {next(self._calls)}")

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: int | Shape | None = None) -> Floats:
        arms = len(self._keys)
        shape = (arms, JOINTS) if size is None else tuple(np.atleast_1d(size).tolist())
        if shape[:1] != (arms,):
            raise InputError(f"rng's size must start with the {arms} arms, got {size}")
        units = self._draws.uniform(f"{self._use} {next(self._calls)}", 0, 1, shape[1:])
        return low + (high - low) * units

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: int | Shape | None = None) -> Floats:
        return loc + scale * ndtri(self.uniform(size=size))
