"""Checking what a caller hands to a controller."""

import math

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.units import JOINT_NAMES, JOINTS, TICK, TICKS_PER_TURN
from subtick.arrays import Floats, Mask
from subtick.errors import InputError
from subtick.jit import kernel

# No joint turns more than half a turn from its zero, and only the roll gets near that.
FARTHEST_TARGET = 3.3  # rad
_FARTHEST_START = np.array([1750, 1750, 1750, 1750, FARTHEST_TARGET / TICK])  # ticks
_FARTHEST_TICK = 1.5 * TICKS_PER_TURN  # a corrupt reading may be a turn off, and is just dropped


def as_targets(target: ArrayLike) -> tuple[Floats, bool]:
    """`target` as (arms, n, 5), and whether it came without the arms' axis."""
    rows = np.ascontiguousarray(target, np.float64)
    if rows.ndim not in (2, 3) or rows.shape[-1] != JOINTS or not rows.size:
        raise InputError(
            f"expected a target of shape (n, {JOINTS}) or (arms, n, {JOINTS}) with n ≥ 1, "
            f"got {rows.shape}"
        )
    if not _on_grid(rows.ravel(), FARTHEST_TARGET, 0.0):
        if not np.isfinite(rows).all():
            raise InputError("the target holds a NaN or an infinity; it must be finite")
        raise InputError(
            f"the target must be in rad, within ±{FARTHEST_TARGET:g}, and it reaches "
            f"{np.abs(rows).max():.4g}; if it is in degrees, convert it with np.radians"
        )
    return (rows[None], True) if rows.ndim == 2 else (rows, False)


def as_ticks(name: str, values: ArrayLike, arms: int, single: bool, step: float = 1.0) -> Floats:
    """`values` as ticks of shape (arms, 5), each a multiple of `step`."""
    ticks, shape = np.asarray(values, np.float64), (JOINTS,) if single else (arms, JOINTS)
    if ticks.shape != shape:
        raise InputError(
            f"expected {name} of shape {shape} to go with the target, got {ticks.shape}"
        )
    ticks = ticks.ravel()
    if not _on_grid(ticks, _FARTHEST_TICK, step):
        if not np.isfinite(ticks).all():
            raise InputError(f"{name} holds a NaN or an infinity; pass None for a dropped read")
        grid = "whole ticks" if step == 1 else f"ticks, in steps of {step:g}"
        raise InputError(f"{name} must be in {grid}, 4096 a turn and signed; got {ticks[:5]}")
    return ticks.reshape(arms, JOINTS)


def check_start(reading: Floats, fresh: Mask) -> None:
    """Refuse to start the `fresh` arms from a `reading` (arms, 5) that no SO-101 can give."""
    for arm, j in np.argwhere((np.abs(reading) > _FARTHEST_START) & fresh[:, None])[:1]:
        raise InputError(
            f"{JOINT_NAMES[j]} reads {reading[arm, j]:g} ticks, which is beyond its range. "
            "Readings are signed, with zero in the middle of the range: take that off the raw count"
        )


@kernel
def _on_grid(values: Floats, bound: float, step: float) -> bool:
    good = True
    for value in values:
        good &= abs(value) <= bound
        if step and good:
            good = abs(value - step * math.floor(value / step + 0.5)) <= 1e-3
    return good
