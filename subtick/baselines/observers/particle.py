"""`particle`: a particle filter with the encoder's exact likelihood.

Each particle is a whole state of the joint model, with its own backlash, stiffness and profile, and
its own sources of w as `ekf` has them. It steps through the full nonlinear model. The reading then
says only that the angle lies between two bounds. The filter is fully adapted (Pitt and Shephard,
1999): a particle weighs as the chance that its noise took it there, and then gets noise that did.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from subtick.arm.servo import LANES, clip
from subtick.arm.units import JOINTS
from subtick.arrays import CourseStep, Floats, Joint, Mask, Ticks
from subtick.baselines.observers.ekf import cut_gaussian
from subtick.control import dynamics as x
from subtick.control.course import ERROR_KINDS, error_shapes
from subtick.control.dynamics import PAST, STATE_SIZE, advance, begin, keep_possible
from subtick.control.model import JointModel, Known
from subtick.control.observer import Estimate, Observer, Step
from subtick.control.settings import Range, Values
from subtick.jit import inline, kernel

PARTICLES = 8 * LANES
_FAST, _SLOW, _ERRORS = range(STATE_SIZE, STATE_SIZE + 3)  # a particle's places after the state
_SOURCES = 2 + ERROR_KINDS
# Every arm reads the same stream of noise, so that an episode is the same in any batch.
_NORMALS = np.random.default_rng(0).standard_normal(8191)


class ParticleSettings(NamedTuple):
    """Named as those of `ekf`."""

    fast_nm: Annotated[float, Range(0.002, 0.3)] = 0.03
    fast_s: Annotated[float, Range(0.02, 2)] = 0.3
    slow_nm: Annotated[float, Range(0.003, 1)] = 0.06
    white_nm: Annotated[float, Range(1e-4, 0.05)] = 0.005
    angle_rad: Annotated[float, Range(1e-4, 0.02)] = 0.001
    surprise_nm: Annotated[float, Range(0.002, 0.5)] = 0.04
    lag: Annotated[float, Range(0.005, 0.5)] = 0.08  # wander in a second, as a share
    friction: Annotated[float, Range(0.01, 1)] = 0.15  # the same
    constants: Annotated[float, Range(0.003, 0.3)] = 0.05  # the same, of a particle's own constants


class Particle(Observer):
    Settings = ParticleSettings

    def __init__(self, model: JointModel, settings: Values | None = None) -> None:
        super().__init__(model, settings)
        self.particles = np.zeros((model.arms, JOINTS, PARTICLES, STATE_SIZE + _SOURCES))
        self._surprise, self._linear = np.zeros_like(self.angle), np.zeros((*self.angle.shape, 2))
        self._drawn = np.zeros(model.arms, np.int64)

    def reset(self, fresh: Mask, reading: Floats) -> None:
        self.particles[fresh], self._surprise[fresh], self._drawn[fresh] = 0, 0, 0
        self.particles[fresh, ..., :STATE_SIZE] = self.state[fresh, :, None]
        self._linear[fresh] = self.model.linear_step()[fresh, ..., 2]

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        model = self.model
        self.innovation = (reading - self.state[..., x.ANGLE]) * seen
        self._surprise += (
            np.minimum((self.innovation / model.joints["resolution"]) ** 2, 25) - self._surprise
        ) * min(10 * model.dt, 1)
        own = self.settings, self._linear, self._surprise, self._drawn, self.particles
        return self.in_kernel(_observe, reading, seen, *own)

    @property
    def extras(self) -> dict[str, Floats]:
        """The standard deviations of the particles' angles and speeds."""
        angle, speed = (self.particles[..., i].std(axis=-1) for i in (x.ANGLE, x.SPEED))
        return {"angle_sigma": angle, "speed_sigma": speed}


@inline
def _shapes(step: CourseStep) -> tuple[float, ...]:
    return (1.0, 1.0, *error_shapes(step))


@inline
def _total(particle: Floats, step: CourseStep) -> float:
    w = 0.0
    for source, shape in enumerate(_shapes(step)):
        w += particle[_FAST + source] * shape
    return w


@inline
def _spreads(joint: Joint, s: ParticleSettings, surprise: float, dt: float) -> tuple[float, ...]:
    """Of one step's change in each source of w, and last of white torque."""
    root, per_nm = math.sqrt(dt), 1 / joint.stiffness
    friction = s.friction * (0.03 + joint.dry + 0.2 * joint.load_share) * per_nm * root
    return (
        s.fast_nm * math.sqrt(1 - math.exp(-2 * dt / s.fast_s)) * per_nm,
        math.sqrt(s.slow_nm**2 + s.surprise_nm**2 * max(surprise - 1, 0.0)) * root * per_nm,
        s.lag * joint.lag * root,
        friction,
        s.lag * joint.inertia * root,
        s.friction * joint.band * root,
        friction,
        s.white_nm / root * per_nm,
    )


@kernel
def _observe(
    known: Known,
    step: Step,
    s: ParticleSettings,
    linear: Floats,
    surprise: Floats,
    drawn: Ticks,
    particles: Floats,
) -> None:
    joints, course, dt, r = known.joints, known.course, known.dt, known.rollouts[0]
    state, seen, evidence, (angle, speed, w) = step.state, step.seen, step.evidence, step.estimate
    fade = math.exp(-dt / s.fast_s)
    before, weights = np.empty(particles.shape[2:]), np.empty((3, PARTICLES))
    for arm in range(len(joints)):
        begin(r, joints[arm], state[arm])
        for first in range(0, PARTICLES, LANES):
            for j, i in np.ndindex(JOINTS, LANES):
                particle = particles[arm, j, first + i]
                particle[_FAST] *= fade
                particle[x.W] = _total(particle, course[arm, j, PAST])
                for part in range(STATE_SIZE):
                    r.x[j, part, i] = particle[part]
            advance(r, joints[arm], course[arm], PAST)
            for j, i, part in np.ndindex(JOINTS, LANES, STATE_SIZE):
                particles[arm, j, first + i, part] = r.x[j, part, i]
        for j in range(JOINTS):
            joint, steps = joints[arm, j], course[arm, j]
            bounds = (evidence[arm, j].low, evidence[arm, j].high) if seen[arm, j] else (-1e3, 1e3)
            noise = _spreads(joint, s, surprise[arm, j], dt), linear[arm, j], s.angle_rad**2 * dt
            before[:] = particles[arm, j]
            drawn[arm] = _resample(
                before, steps[PAST], bounds, noise, drawn[arm], weights, particles[arm, j]
            )
            for particle in particles[arm, j]:
                for part in range(x.BACKLASH, x.W):
                    drawn[arm] += 1
                    wander = s.constants * math.sqrt(dt) * _NORMALS[drawn[arm] % len(_NORMALS)]
                    particle[part] *= 1 + wander
                particle[_SLOW] = clip(particle[_SLOW], joint.strength)
                keep_possible(joint, steps[0], particle)
            mean = particles[arm, j].sum(axis=0) / PARTICLES
            state[arm, j], angle[arm, j], speed[arm, j] = (
                mean[:STATE_SIZE],
                mean[x.ANGLE],
                mean[x.SPEED],
            )
            for k in range(w.shape[2]):
                mean[_FAST] *= fade
                w[arm, j, k] = clip(_total(mean, steps[k]), joint.strength)


@kernel
def _resample(
    before: Floats,
    past: CourseStep,
    bounds: tuple[float, float],
    noise: tuple[tuple[float, ...], Floats, float],
    drawn: int,
    work: Floats,
    after: Floats,
) -> int:
    """Draw the particles `after` from those `before`, each with noise that fits the bounds."""
    spreads, (on_angle, on_speed), angle_variance = noise
    shapes, variance = (*_shapes(past), 1.0), angle_variance
    for source in range(len(spreads)):
        variance += (on_angle * shapes[source] * spreads[source]) ** 2
    size, weight, mean, left = math.sqrt(variance), work[0], work[1], work[2]
    for n in range(PARTICLES):
        low, high = (bounds[0] - before[n, x.ANGLE]) / size, (bounds[1] - before[n, x.ANGLE]) / size
        mean[n], left[n], weight[n] = cut_gaussian(low, high)
    weight[:] = np.cumsum(np.exp(weight - weight.max()))

    parent = 0
    for n in range(PARTICLES):
        while weight[parent] < (n + 0.5) / PARTICLES * weight[-1]:  # systematic resampling
            parent += 1
        particle, normals = after[n], _NORMALS[drawn % (len(_NORMALS) - 16) :]
        particle[:], drawn = before[parent], drawn + len(spreads) + 2
        # Draw the noise freely, then bend it so that the angle moves as the bounds demand.
        wanted = size * (mean[parent] + math.sqrt(max(left[parent], 0.0)) * normals[len(spreads)])
        wanted = min(max(wanted, bounds[0] - particle[x.ANGLE]), bounds[1] - particle[x.ANGLE])
        free = math.sqrt(angle_variance) * normals[len(spreads) + 1]
        for source in range(len(spreads)):
            free += on_angle * shapes[source] * spreads[source] * normals[source]
        for source in range(len(spreads)):
            bend = on_angle * shapes[source] * spreads[source] * (wanted - free) / variance
            change = spreads[source] * (normals[source] + bend)
            particle[x.SPEED] += on_speed * shapes[source] * change
            if source < _SOURCES:
                particle[_FAST + source] += change
        particle[x.ANGLE] += wanted
    return drawn
