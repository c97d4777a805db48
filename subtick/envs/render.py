"""Pictures of the arm, with its target as a ghost.

MuJoCo places the shapes and Pillow paints them, the farthest first. That needs no OpenGL, so it
works on a server with no display and no graphics library.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull

from subtick.arm.links import load_model
from subtick.arm.units import JOINTS
from subtick.arrays import Floats

Frame = NDArray[np.uint8]  # (height, width, 3)
Colour = tuple[int, ...]

BACKGROUND = (255, 255, 255)
GHOST = (158, 200, 247)
_GHOST_EDGE, _STAND = (31, 111, 197), (222, 226, 232)
_HALO = 0.004  # m by which the ghost is thicker, so that it shows around an arm that is on target
_STAND_HEIGHT = 0.1  # m; there are no contacts, so the arm may reach below its base
_FINE = 2  # painted this much larger and then reduced, for smooth edges

_AZIMUTH, _ELEVATION = np.radians(-78), np.radians(20)
_TOWARD = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), np.tan(_ELEVATION)]) * np.cos(_ELEVATION)
_RIGHT = np.array([-np.sin(_AZIMUTH), np.cos(_AZIMUTH), 0])
_SCREEN = np.array([_RIGHT, np.cross(_RIGHT, _TOWARD)])  # (2, 3): right and down

_TURN = np.linspace(0, 2 * np.pi, 20, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)
_SQUARE = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])


@dataclass(frozen=True)
class _Solid:
    """A convex shape: all that lies between two outlines."""

    ends: Floats  # (2, n, 3) m
    colour: Colour
    lit: Floats  # (m, 3) m, the outline of the part that catches the light

    @property
    def nearness(self) -> float:
        return float(self.ends.mean(axis=(0, 1)) @ _TOWARD)


class Camera:
    """A fixed view from the side and a little above."""

    def __init__(self, width: int = 480, height: int = 400, poses: Floats | None = None) -> None:
        """The view just holds `poses` (n, 5) in rad; by default, those of the suites' paths."""
        self._model = load_model()
        self._data = mujoco.MjData(self._model)
        if poses is None:
            poses = np.array(list(itertools.product((-1.1, 0, 1.1), repeat=JOINTS)))
        self._stand = _stand(self._model.geom("base").pos)
        solids = [self._stand, *(each for pose in poses for each in self._solids(pose, _HALO))]
        seen = np.concatenate([each.ends.reshape(-1, 3) for each in solids]) @ _SCREEN.T
        low, high = seen.min(axis=0), seen.max(axis=0)
        self._size = width * _FINE, height * _FINE
        self._scale = 0.96 * np.min(self._size / (high - low))  # pixels a metre
        self._origin = np.divide(self._size, 2) - self._scale * (low + high) / 2

    def draw(self, angle: Floats, target: Floats) -> Frame:
        """The arm at `angle` (5,), in front of its ghost at `target` (5,), both in rad."""
        image = Image.new("RGB", self._size, BACKGROUND)
        pen = ImageDraw.Draw(image)
        self._paint(pen, self._stand)
        _, *ghost = (self._outline(each.ends) for each in self._solids(target, _HALO))
        for outline in ghost:  # the edges first, so that only the silhouette's remains
            pen.line(outline + outline[:2], _GHOST_EDGE, 2 * _FINE)
        for outline in ghost:
            pen.polygon(outline, GHOST)
        base, *links = self._solids(angle)
        for solid in (base, *sorted(links, key=lambda each: each.nearness)):
            self._paint(pen, solid)
        return np.array(image.reduce(_FINE))

    def _solids(self, angle: Floats, extra: float = 0.0) -> Iterator[_Solid]:
        """The MJCF's shapes at `angle`, each grown by `extra` m. The base comes first."""
        model, data = self._model, self._data
        data.qpos[:] = angle
        mujoco.mj_kinematics(model, data)
        for geom, kind in enumerate(model.geom_type):
            axes, size = data.geom_xmat[geom].reshape(3, 3).T, model.geom_size[geom]
            colour = tuple((255 * model.geom_rgba[geom, :3]).astype(int))
            centre = data.geom_xpos[geom]
            if kind == mujoco.mjtGeom.mjGEOM_CAPSULE:
                yield _capsule(centre, size[1] * axes[2], size[0] + extra, colour)
            elif kind == mujoco.mjtGeom.mjGEOM_CYLINDER:
                rim = (size[0] + extra) * _CIRCLE @ axes[:2]
                yield _prism(centre, (size[1] + extra) * axes[2], rim, colour)
            else:
                yield _prism(centre, size[2] * axes[2], _SQUARE * size[:2] @ axes[:2], colour)

    def _outline(self, points: Floats) -> list[tuple[float, float]]:
        """The silhouette in pixels of `points` (..., 3) in m."""
        pixels = self._origin + self._scale * points.reshape(-1, 3) @ _SCREEN.T
        # Joggled, because a face seen edge on has no area.
        return [(x, y) for x, y in pixels[ConvexHull(pixels, qhull_options="QJ").vertices].tolist()]

    def _paint(self, pen: ImageDraw.ImageDraw, solid: _Solid) -> None:
        shade, edge = (tuple(int(each * dim) for each in solid.colour) for dim in (0.92, 0.65))
        light = tuple(int(each + 0.22 * (255 - each)) for each in solid.colour)
        outline = self._outline(solid.ends)
        pen.polygon(outline, shade)
        pen.polygon(self._outline(solid.lit), light)
        pen.line(outline + outline[:1], edge, _FINE)


def _capsule(centre: Floats, half: Floats, radius: float, colour: Colour) -> _Solid:
    tips = np.array([centre - half, centre + half])[:, None]
    rim = radius * _CIRCLE @ _SCREEN  # a ball looks like a disc that faces the camera
    return _Solid(tips + rim, colour, tips + 0.5 * rim - 0.25 * radius * _SCREEN.sum(axis=0))


def _prism(centre: Floats, half: Floats, rim: Floats, colour: Colour) -> _Solid:
    ends = np.array([centre - half, centre + half])[:, None] + rim
    return _Solid(ends, colour, ends[int(half @ _TOWARD > 0)])


def _stand(base: Floats) -> _Solid:
    half = np.array([0, 0, _STAND_HEIGHT / 2])
    return _prism(base * [1, 1, 0] - half, half, 0.066 * _CIRCLE @ np.eye(3)[:2], _STAND)
