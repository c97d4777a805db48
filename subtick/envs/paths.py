"""The families of target paths.

A family maps times (n, rows) in s to offsets (n, rows, 5) in rad from the episode's pose. Offsets
are zero until time 0, and do not depend on the control rate.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.envs.draws import Draws
from subtick.envs.tip import DRAWING_CENTRE, DRAWING_POSE, joint_angles

Points = NDArray[np.complexfloating]  # in a plane

# Of a hand's strokes, and of its corrections: how long they last, and their top speed in rad/s.
_HAND_S = (0.45, 2.4), (0.1, 0.3)
_HAND_SPEED = (0.12, 3.2), (0.02, 0.7)


def _quintic(progress: Floats) -> Floats:
    """From 0 to 1 with no speed or acceleration at either end."""
    x = np.clip(progress, 0, 1)
    return x * x * x * (10 - 15 * x + 6 * x * x)


def hold(draws: Draws, time: Floats) -> Floats:
    return np.zeros((*time.shape, JOINTS))


def reach(draws: Draws, time: Floats) -> Floats:
    """Moves of 1 to 2 s to points within ±0.45 rad, each followed by a pause of up to 0.6 s."""
    moves = int(time.max()) + 2
    spans = np.zeros((len(draws), 2 * moves + 1))
    spans[:, 1::2] = draws.uniform("move", 1, 2, (moves,))
    spans[:, 2::2] = draws.uniform("pause", 0, 0.6, (moves,))
    moves_done = np.arange(1, 2 * moves + 2) // 2
    progress = np.array(
        [np.interp(t, ends, moves_done) for t, ends in zip(time, spans.cumsum(1), strict=True)]
    )
    points = draws.within("point", 0.45, (moves + 1, JOINTS))
    points[:, 0] = 0
    episode, move = np.arange(len(draws))[:, None], progress.astype(int)
    start, end = points[episode, move], points[episode, move + 1]
    return start + (end - start) * _quintic(progress - move)[..., None]


def settle(draws: Draws, time: Floats) -> Floats:
    """One move of 0.5 to 1 s to a point within ±0.2 rad, which is then held."""
    progress = _quintic(time / draws.uniform("settle time", 0.5, 1, (1,)))
    return progress[..., None] * draws.within("settle point", 0.2, (1, JOINTS))


def multisine(draws: Draws, time: Floats) -> Floats:
    """Three sines of 0.1 to 1 Hz and 0.1 to 0.35 rad/s each, faded in over a second."""
    shape = (3, 1, JOINTS)
    omega = 2 * np.pi * draws.uniform("frequency", 0.1, 1, shape)
    amplitude = draws.uniform("sine speed", 0.1, 0.35, shape) / omega
    waves = omega * time[:, None, :, None]
    waves += draws.within("phase", np.pi, shape)
    np.sin(waves, out=waves)
    waves *= amplitude
    return _quintic(time)[..., None] * waves.sum(axis=1)


def policy(draws: Draws, time: Floats) -> Floats:
    """A new speed every 0.5 s, zero 30 % of the time, smoothed by a Gaussian of 83 ms."""
    chunk_s, blur_s = 0.5, 0.083
    clock = np.maximum(time, 0) - 3 * blur_s  # starts late, so that no blur leaks into the lead-in
    shape = (int(time.max() / chunk_s) + 2, JOINTS)
    speeds = 0.42 * draws.normal("speed", shape) * ~draws.chance("still", 0.3, shape)
    speeds = np.pad(speeds, ((0, 0), (2, 0), (0, 0)))
    episode, chunk = np.arange(len(draws))[:, None], np.floor(clock / chunk_s).astype(int) + 2
    since = (clock - (chunk - 2) * chunk_s)[..., None]
    before, speed, after = (speeds[episode, chunk + shift] for shift in (-1, 0, 1))
    path = chunk_s * speeds.cumsum(axis=1)[episode, chunk - 1] + speed * since
    # The blur rounds each corner of that path; only the two nearest are close enough to show.
    for change, z in (
        (speed - before, since / blur_s),
        (after - speed, (chunk_s - since) / blur_s),
    ):
        path += change * blur_s * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))
    return _within_reach(path - path[:, :1])


def _within_reach(offset: Floats) -> Floats:
    """Bend a random walk that has strayed over 2 rad, so that it stays within 2.5."""
    stray = np.abs(offset[far := np.abs(offset) > 2]) - 2
    offset[far] -= np.sign(offset[far]) * (stray - 0.5 * np.sin(2 * stray))
    return offset


def hand(draws: Draws, time: Floats) -> Floats:
    """A hand on a leader arm: overlapping strokes, a few of them fast, and small corrections.

    Speeds, accelerations and how long they last match those in Ghosty2003/Techin517.
    """
    count, offset = 3 * (int(time.max()) + 2), np.zeros((*time.shape, JOINTS))
    shape = count, JOINTS
    starts = (np.arange(count)[:, None] + draws.uniform("stroke start", 0, 1, shape)) / 3
    stroke = draws.chance("stroke", 0.3, shape)
    lasts = np.where(stroke, *(draws.log_uniform("stroke time", *s, shape) for s in _HAND_S))
    speed = np.where(stroke, *(draws.log_uniform("stroke speed", *s, shape) for s in _HAND_SPEED))
    sizes, pull = np.minimum(speed * lasts / 1.875, 1.2), draws.within("stroke way", 0.4, shape)
    place = np.zeros((len(draws), JOINTS))
    for k in range(count):
        move = np.copysign(sizes[:, k], pull[:, k] - place)  # back toward the pose, if far from it
        place += move
        progress = (time[..., None] - starts[:, None, k]) / lasts[:, None, k]
        offset += move[:, None] * _quintic(progress)
    return offset


def _square(lap: Floats) -> Points:
    sides = np.floor(4 * lap) + _quintic(4 * lap % 1)  # it stops at each corner
    return np.interp(sides, range(5), [-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])


def _circle(lap: Floats) -> Points:
    return np.exp(2j * np.pi * _quintic(lap))


def _spiral(lap: Floats) -> Points:
    out = np.sin(np.pi * lap) ** 2  # and back in along the same line
    return out * np.exp(4j * np.pi * out)


def _eight(lap: Floats) -> Points:
    phase = 2 * np.pi * _quintic(lap)
    return np.sin(2 * phase) / 2 + 1j * np.sin(phase)


# From a lap's progress, 0 to 1, to points. Each starts and ends at one point, at rest.
FIGURES = {"circle": _circle, "square": _square, "spiral": _spiral, "eight": _eight}


def figure_path(figure: str, radius: Floats | float, laps: Floats) -> Floats:
    """Angles (…, 5) in rad that draw a figure of this `radius` in m upright before the arm."""
    points = radius * FIGURES[figure](laps % 1)
    across = np.stack([np.zeros(points.shape), -points.real, points.imag], axis=-1)
    return joint_angles(DRAWING_CENTRE + across)


def drawing(draws: Draws, time: Floats) -> Floats:
    """Each of `FIGURES` in turn, 20 to 100 mm across, in laps of 3 to 6 s.

    Its offsets are from `DRAWING_POSE`, and start on the figure rather than at zero.
    """
    radius = draws.log_uniform("figure size", 0.01, 0.05, (1,))
    laps = np.maximum(time, 0) / draws.uniform("lap time", 3, 6, (1,))
    angle = np.empty((*time.shape, JOINTS))
    for index, figure in enumerate(FIGURES):
        chosen = draws.turn % len(FIGURES) == index
        angle[chosen] = figure_path(figure, radius[chosen], laps[chosen])
    return angle - DRAWING_POSE


FAMILIES = {path.__name__: path for path in (hold, reach, multisine, policy, hand, settle, drawing)}
DRAWING = list(FAMILIES).index("drawing")  # also the family of a user's own path at the tip
IN_TURN = 4  # the first families, which episodes take in turn


def draw_paths(draws: Draws, family: NDArray[np.int64], time: Floats) -> Floats:
    """Offsets (n, rows, 5) for episodes whose `family` (n,) indexes FAMILIES."""
    offsets = np.empty((*time.shape, JOINTS))
    for index, path in enumerate(FAMILIES.values()):
        if (chosen := family == index).any():
            offsets[chosen] = path(draws[chosen], time[chosen])
    return offsets
