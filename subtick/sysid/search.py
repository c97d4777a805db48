"""Levenberg-Marquardt on the free run's error, for all five joints at once.

    loss = mean over windows of log(1 + mean square error / scale²) + pull · |x − centre|²

A window that the model cannot explain, a contact for instance, costs little more than a poor one.
The pull is toward the arm's other servos, which are of one make: it settles what a joint's own
motion leaves open. Joints barely disturb each other, so each simulated arm probes one parameter
of every joint, and every joint picks its own step.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.logs import Segment
from subtick.sysid.coordinates import Coordinates
from subtick.sysid.free_run import simulate

WINDOW = 20  # rows
PULL = 0.01
TRUSTED_SCALE = 0.004  # rad; below it, less of the error is the model's, and the pull fades
SCALE_QUANTILE = 0.8  # of the windows' RMS errors

# Steps tried side by side: which gradient they follow, their damping and their length.
_TRIALS = ((0, 0, 3), (0, 0, 1), (0, 0.3, 1), (1, 0, 2), (1, 0, 0.8), (1, 0.1, 1), (1, 2, 1))
_USUAL_WEIGHT = 0.1  # of the usual servo in the centre, against 1 for each of the arm's
_PROBE_RISE = 0.1  # of the loss, that a probe aims at
_MAX_PROBE = 0.5  # spreads
_MAX_STEP = 2.0  # spreads

Errors = NDArray[np.float32]  # (5, windows, WINDOW, points) rad


class Search:
    """The loss on some runs, for the `active` (5,) joints between `stops` (2, 5) in rad."""

    def __init__(
        self, space: Coordinates, runs: list[Segment], active: Mask, stops: Floats, seed: int
    ) -> None:
        self.space, self.runs, self.active, self.stops = space, runs, active, stops.copy()
        self.rng = np.random.default_rng(seed)
        self.scale = np.full(JOINTS, 0.01)  # rad
        self.torque_share = np.ones(JOINTS)  # of the usual torque limit

    @property
    def pull(self) -> float:
        return PULL * min(float(np.median(self.scale[self.active])) / TRUSTED_SCALE, 1) ** 2

    @property
    def exact(self) -> bool:
        """Whether little but rounding is left to explain, as in a simulated log."""
        return bool(np.median(self.scale[self.active]) < TICK / 2)

    def servos(self, points: Floats) -> Records:
        servos = self.space.servos(points)
        servos["low_stop"], servos["high_stop"] = self.stops
        servos["max_torque"] *= self.torque_share
        return servos

    def errors(self, points: Floats) -> Errors:
        servos, parts = self.servos(points), []
        for run in self.runs:
            error = simulate(servos, run) - run.reading[..., None]
            parts.append(error.astype(np.float32)[run.measured])
        rows = np.concatenate(parts)
        rows = rows[: len(rows) // WINDOW * WINDOW]
        rows -= np.clip(rows, -TICK / 2, TICK / 2)  # a reading says only which tick the angle is in
        return np.ascontiguousarray(rows.swapaxes(0, 1)).reshape(JOINTS, -1, WINDOW, len(points))

    def misfit(self, points: Floats) -> Floats:
        """The first term of the loss, (n, 5), at `points` (n, 5, parameters)."""
        return np.log1p(self._relative_square(self.errors(points))).mean(axis=1).T

    def rescale(self, point: Floats) -> None:
        """Set each joint's scale from its errors at `point`."""
        window_rms = np.sqrt(np.mean(self.errors(point[None]) ** 2, axis=(2, 3)))
        self.scale = np.maximum(np.quantile(window_rms, SCALE_QUANTILE, axis=1), TICK / 8)

    def loss(self, points: Floats) -> Floats:
        """Each joint's part (n, 5) of the loss at `points` (n, 5, parameters)."""
        shared = self.space.shared / (self.active.sum() + _USUAL_WEIGHT)
        centre = points[:, self.active].sum(axis=1, keepdims=True) * shared
        away = (points - centre) ** 2 + centre**2 * _USUAL_WEIGHT / self.active.sum()
        return (self.misfit(points) + self.pull * away.sum(axis=2)) * self.active

    def descend(self, point: Floats, steps: int, reach: float = 1.0) -> Floats:
        """Improve `point` (5, parameters). A wide `reach` of the probes steps over small dips."""
        probes = self._axis_probes()
        for _ in range(steps):
            slopes, weight, gradients = self._probe(point, reach * probes)
            curvature = _weighted_products(slopes, slopes, weight)
            trials = np.concatenate([point[None], self._trials(point, gradients, curvature)])
            point = trials[self.loss(trials).argmin(axis=0), np.arange(JOINTS)]
            probes = _valley_probes(curvature)
        return point

    def undetermined(self, point: Floats) -> Mask:
        """The parameters (5, parameters) that owe more to the pull than to the log."""
        self.scale = np.maximum(self.scale, TICK)  # what hangs on less than a tick is not known
        slopes, weight, _ = self._probe(point, self._axis_probes())
        probes = _valley_probes(_weighted_products(slopes, slopes, weight))
        first, second = (self._probe(point, reach * probes)[0] for reach in (0.7, 1.2))
        # Stick-slip makes slopes noisy. Noise would pass for curvature in the square of one probe.
        curvature = _weighted_products(first, second, weight)
        values, vectors = np.linalg.eigh((curvature + curvature.swapaxes(1, 2)) / 2)
        pull_share = 2 * self.pull / (2 * self.pull + np.maximum(values, 0))
        return ((vectors**2 * pull_share[:, None, :]).sum(axis=2) > 0.5) & self.active[:, None]

    def _axis_probes(self) -> Floats:
        """Moves (probes, 5, parameters), one along each parameter."""
        return np.diag(self.space.probe)[:, None].repeat(JOINTS, axis=1)

    def _pull_matrix(self, size: int) -> Floats:
        """P, such that the second term of the loss is xᵀ·P·x for a flattened point x."""
        mean = np.outer(self.active, self.active) / (self.active.sum() + _USUAL_WEIGHT)
        return self.pull * (np.eye(JOINTS * size) - np.kron(mean, np.diag(self.space.shared)))

    def _trials(self, point: Floats, gradients: Floats, curvature: Floats) -> Floats:
        """The points (trials, 5, parameters) that the steps of `_TRIALS` lead to."""
        size = point.shape[1]
        low, high, pull = self.space.low, self.space.high, 2 * self._pull_matrix(size)
        hessian, trials = block_diag(*curvature) + pull, []
        for way, damping, length in _TRIALS:
            gradient = gradients[way] + (pull @ point.ravel()).reshape(point.shape)
            free = ~np.where(gradient > 0, point <= low, point >= high) & self.active[:, None]
            damped = hessian[np.ix_(free.ravel(), free.ravel())] + damping * np.eye(free.sum())
            step = np.zeros_like(point)
            step[free] = -length * np.linalg.solve(damped, gradient[free])
            step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_STEP, 1)
            trials.append(np.clip(point + step, low, high))
        return np.array(trials)

    def _probe(self, point: Floats, probes: Floats) -> tuple[Errors, Floats, Floats]:
        """The errors' slopes by central differences, the windows' weights, and two gradients.

        One, from the slopes, is precise. The other, from differences of the loss itself, also sees
        how a parameter changes the size of stick-slip, which no slope can follow.
        """
        size = point.shape[1]
        # Random signs keep one joint's probe from passing for an effect of another's.
        moves = probes * self.rng.choice([-1.25, -0.8, 0.8, 1.25], (size, JOINTS, 1))
        ahead, behind = (
            np.clip(point + way * moves, self.space.low, self.space.high) for way in (1, -1)
        )
        per_probe = np.linalg.pinv((ahead - behind).transpose(1, 2, 0))  # (5, probes, parameters)
        errors = self.errors(np.concatenate([ahead, behind]))
        slopes = (errors[..., :size] - errors[..., size:]) @ per_probe[:, None].astype(np.float32)
        square = self._relative_square(errors)
        weight = 2 / ((1 + square.mean(axis=2)) * self.scale[:, None] ** 2 * errors[0, ..., 0].size)
        misfit = np.log1p(square).mean(axis=1)
        from_slopes = _weighted_products(errors.mean(axis=3, keepdims=True), slopes, weight)[:, 0]
        from_loss = np.einsum("jk,jkp->jp", misfit[:, :size] - misfit[:, size:], per_probe)
        return slopes, weight, np.stack([from_slopes, from_loss])

    def _relative_square(self, errors: Errors) -> Floats:
        square = np.einsum("jwrp,jwrp->jwp", errors, errors)
        return square / (WINDOW * self.scale[:, None, None] ** 2)


def _weighted_products(first: Errors, second: Errors, weight: Floats) -> Floats:
    """For each joint, firstᵀ · weight · second, summed over the rows."""
    shape = (JOINTS, weight.shape[1] * WINDOW, -1)
    weighted = first * weight[..., None, None].astype(np.float32)
    return (weighted.reshape(shape).swapaxes(1, 2) @ second.reshape(shape)).astype(float)


def _valley_probes(curvature: Floats) -> Floats:
    """Moves that are long along the valleys of the loss, so that a gentle slope beats the noise."""
    values, vectors = np.linalg.eigh(curvature)
    length = np.minimum(np.sqrt(2 * _PROBE_RISE / np.maximum(values, 1e-9)), _MAX_PROBE)
    return (vectors * length[:, None, :]).transpose(2, 0, 1)
