"""Checking what a caller hands to a controller."""

import numpy as np
from numpy.typing import ArrayLike

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Ticks
from subtick.errors import InputError
from subtick.jit import kernel

_FARTHEST_TARGET = 100.0  # rad
_FARTHEST_TICK = 2.0**20


def as_targets(target: ArrayLike) -> tuple[Floats, bool]:
    """`target` as (arms, n, 5), and whether it came without the arms' axis."""
    rows = np.ascontiguousarray(target, np.float64)
    if rows.ndim not in (2, 3) or rows.shape[-1] != JOINTS or not rows.size:
        raise InputError(
            f"expected a target of shape (n, {JOINTS}) or (arms, n, {JOINTS}) with n ≥ 1, "
            f"got {rows.shape}"
        )
    if not _all_within(rows.ravel(), _FARTHEST_TARGET):
        if not np.isfinite(rows).all():
            raise InputError("the target holds a NaN or an infinity; it must be finite")
        raise InputError(f"the target must be in rad, within ±{_FARTHEST_TARGET:g}; it is not")
    return (rows[None], True) if rows.ndim == 2 else (rows, False)


def as_ticks(name: str, values: ArrayLike, arms: int, single: bool) -> Ticks:
    """`values` as whole ticks of shape (arms, 5)."""
    ticks, shape = np.asarray(values), (JOINTS,) if single else (arms, JOINTS)
    if ticks.shape != shape:
        raise InputError(
            f"expected {name} of shape {shape} to go with the target, got {ticks.shape}"
        )
    if ticks.dtype.kind not in "iu":
        if not np.isfinite(ticks).all():
            raise InputError(f"{name} holds a NaN or an infinity; pass None for a dropped read")
        if np.abs(ticks - np.rint(ticks)).max() > 1e-3 or np.abs(ticks).max() > _FARTHEST_TICK:
            raise InputError(f"{name} must be in whole ticks, 4096 a turn; got {ticks.ravel()[:5]}")
        ticks = np.rint(ticks)
    return np.ascontiguousarray(ticks, np.int64).reshape(arms, JOINTS)


@kernel
def _all_within(values: Floats, bound: float) -> bool:
    inside = True
    for value in values:
        inside &= abs(value) <= bound
    return inside
