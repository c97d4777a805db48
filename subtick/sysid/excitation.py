"""Motions that make a log worth fitting.

Steps show the dead time, the lag and the acceleration. Short shakes throw each link across
its backlash, and show the D term. A periodic multisine (Swevers et al., 1997, "Optimal robot
excitation and identification") sweeps speed and load, and a small copy of it crawls, which shows
stiction. The arm reaches up and forward throughout, clear of the table.
"""

import math

import numpy as np

from subtick.arm.timing import period
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats
from subtick.errors import require_within

DEFAULT_DURATION_S = 180.0
CENTRE = np.array([0.0, -0.3, -0.2, 0.0, 0.0])  # rad, where the motion starts and ends
SWING = np.array([0.6, 0.4, 0.45, 0.55, 0.7])  # rad each way
MAX_STEP = 0.1  # rad

_MIN_STEP = 3 * TICK
_HOLDS_S = (0.1, 0.1, 0.15, 0.6, 0.8)  # a short one ends in mid-move, so that the motor must brake
_BURST_S, _SHAKE_HZ, _SHAKE_RAD = 1.2, (2.5, 7.0), (0.015, 0.05)
_PERIOD_S = 20.0
_HARMONICS = np.array([1, 6, 11, 21, 31]) + np.arange(JOINTS)[:, None]  # no two joints share one
_FADE_S = 1.5
_CRAWL = 0.12  # of the swing


def excitation(rate_hz: float = 30, duration_s: float = DEFAULT_DURATION_S) -> Floats:
    """Goals (n, 5) in rad on the tick grid, one a step. The same arguments give the same motion."""
    dt = period(rate_hz)
    require_within("the duration in s", duration_s, 20, 3600)
    rows = round(duration_s / dt)
    rng = np.random.default_rng(0)
    phases = rng.uniform(0, math.tau, _HARMONICS.shape)
    sweep, crawl = _multisine(rows * 2 // 5, dt, phases), _CRAWL * _multisine(rows // 6, dt, phases)
    shakes = _shakes(rows // 6, dt, rng)
    steps = _steps(rows - len(shakes) - len(sweep) - len(crawl), dt, rng)
    return np.rint((CENTRE + np.vstack([steps, shakes, sweep, crawl])) / TICK) * TICK


def _shakes(rows: int, dt: float, rng: np.random.Generator) -> Floats:
    """Bursts of a small sine, each joint at a frequency of its own, with rests to ring out in."""
    burst, phase = np.divmod(np.arange(rows) * dt / _BURST_S, 1)
    each = int(burst[-1]) + 1, JOINTS
    hz, size = (rng.uniform(*ends, each)[burst.astype(int)] for ends in (_SHAKE_HZ, _SHAKE_RAD))
    envelope = np.sin(np.pi * np.minimum(phase / 0.7, 1))[:, None] * (burst < burst[-1])[:, None]
    return size * envelope * np.sin(math.tau * hz * phase[:, None] * _BURST_S)


def _steps(rows: int, dt: float, rng: np.random.Generator) -> Floats:
    """Each joint jumps in its own time, to and fro about the centre, by all sizes of step."""
    offset = np.zeros((rows, JOINTS))
    rest = round(0.5 / dt)
    for joint in offset.T:
        row, level = rest, 0.0
        while row < rows - rest:
            size = _MIN_STEP + (MAX_STEP - TICK - _MIN_STEP) * rng.uniform() ** 1.5
            way = rng.choice([-1, 1])
            level += (
                way * size if abs(level + way * size) < MAX_STEP - TICK else -np.sign(level) * size
            )
            joint[row : rows - rest] = level
            row += round(rng.choice(_HOLDS_S) / dt)
    return offset


def _multisine(rows: int, dt: float, phases: Floats) -> Floats:
    def wave(time: Floats) -> Floats:
        angle = math.tau * _HARMONICS * time[:, None, None] / _PERIOD_S + phases
        return (np.sin(angle) / (_HARMONICS + 1) ** 1.4).sum(axis=2)

    peak = np.abs(wave(np.linspace(0, _PERIOD_S, 4000))).max(axis=0)
    time = np.arange(rows, dtype=float) * dt
    edge = np.minimum(np.minimum(time, time[::-1]) / _FADE_S, 1)
    return SWING * wave(time) / peak * np.sin(edge * math.pi / 2)[:, None] ** 2
