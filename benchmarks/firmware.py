"""A second simulator of the real servo, which shares no line of its law with subtick's.

The firmware runs at 1 kHz in whole numbers, with its own reading filter and a trapezoid profile.
Rotors are explicit masses behind a damped spring, and MuJoCo steps the links at 4 kHz. No network
trains on it, so it shows how much of a result belongs to our plant alone.
"""

import math

import mujoco.batch
import numba
import numpy as np

from subtick.arm.links import load_model

TICK, H = 2 * math.pi / 4096, 0.00025
RAW = 2048  # the firmware counts from 0 to 4095, so its divisions round down
STATE = np.dtype(
    [(name, float) for name in ("rotor", "rotor_speed", "friction", "setpoint", "setpoint_speed")]
    + [(name, np.int64) for name in ("reading", "sample", "change", "timer", "duty")]
)


@numba.njit
def _firmware(s, p, goal, angle):
    s.reading = (2 * s.reading + 8 * (round(angle / TICK) + RAW)) // 10
    accel, distance = 100 * p.acceleration * 1e-6, goal - s.setpoint  # ticks and ms
    way, speed = np.sign(distance), s.setpoint_speed * np.sign(distance)
    braking = speed > 0 and speed * speed / (2 * accel) >= abs(distance)
    speed = min(speed - accel if braking else speed + accel, 3.4)
    speed = max(speed, 0.05) if speed >= 0 else speed
    if abs(distance) <= speed < 0.05 + 4 * accel:
        s.setpoint, s.setpoint_speed = goal, 0.0
    else:
        s.setpoint_speed = way * speed
        s.setpoint += s.setpoint_speed

    error = int(s.setpoint) - s.reading
    error -= np.sign(error)
    s.timer += 1
    if s.timer >= 20:
        s.change = (error - s.sample) * (abs(error - s.sample) >= 2)
        s.timer, s.sample = 0, error
    duty = int(error * p.p_gain / 4) + int(s.change * p.d_gain / 8)
    s.duty = min(max(duty + 16 * np.sign(duty), -970), 970)


@numba.njit
def _substep(states, servos, goals, since, count, angle, speed, torque):
    for arm, j in np.ndindex(states.shape):
        s, p, q, v = (
            states[arm, j],
            servos[arm, j],
            angle[arm, j] - servos[arm, j].zero,
            speed[arm, j],
        )
        if count % 4 == 0:
            _firmware(s, p, goals[int(since < p.dead_time), arm, j] + RAW, q)
        motor, gap = p.kp * TICK / 4 * s.duty, s.rotor - q
        squeeze = gap - min(max(gap, -p.backlash), p.backlash)
        gear = p.gear_stiffness * squeeze + 0.3 * (s.rotor_speed - v)
        gear *= gear * squeeze > 0
        limit = p.dry + p.load_share * (
            p.motor_share * abs(motor) + (1 - p.motor_share) * abs(gear)
        )
        limit *= 1 + p.stiction * math.exp(-((s.rotor_speed / (1.3 * p.stribeck_speed)) ** 2))
        limit *= 1 + p.roughness * math.sin(p.gear_pitch * q)
        s.friction = min(max(s.friction + H * p.sigma * s.rotor_speed, -limit), limit)
        s.rotor_speed += (
            H * (motor - s.friction - p.damping * s.rotor_speed - gear) / p.rotor_inertia
        )
        s.rotor += H * s.rotor_speed
        torque[arm, j] = gear - p.link_friction * math.tanh(v / 0.01)


class FirmwareArms:
    """The arms and payloads of `episodes`, whose dead times are under a step."""

    def __init__(self, episodes):
        self.episodes, self.servos, model = episodes, episodes.servos.copy(), load_model()
        # Our plant's Euler steps and coarse profile answer this much early, and fits absorb it.
        self.servos["dead_time"] = np.maximum(self.servos["dead_time"] - 0.004, 0)
        model.opt.timestep, model.dof_armature[:] = H, 3e-4
        self.batch = mujoco.batch.Batch(model, len(episodes), nthread=1)
        self._links = [self.batch.bind(name) for name in ("qpos", "qvel", "qfrc_applied")]
        self._payload = self.batch.expand("body_mass")[:, model.body("payload").id]
        angle = episodes.targets[:, 0] + episodes.start_error
        self._links[0][:] = angle + self.servos["zero"]
        self.state = np.zeros(angle.shape, STATE)
        self.state["rotor"], self.state["timer"] = angle, episodes.world["key"][:, None] % 20
        self.state["reading"] = self.state["setpoint"] = np.rint(angle / TICK) + RAW
        self._goals = np.array([self.reading, self.reading])
        self._count = self._steps = 0

    @property
    def reading(self):
        return self.state["reading"] - RAW

    @property
    def angle(self):
        return self._links[0] - self.servos["zero"]

    def step(self, goal):
        dt, world = self.episodes.dt, self.episodes.world
        time = (self._steps - self.episodes.lead_in + 0.5) * dt
        held = np.minimum(time - world["pick_up"], 0.2 + world["put_down"] - time) / 0.2
        self._payload[:] = world["payload"] * held.clip(0, 1)
        self._goals, began = np.array([goal, self._goals[0]]), self._steps * dt
        self._steps += 1
        while (self._count + 0.5) * H < self._steps * dt:
            since = self._count * H - began
            _substep(self.state, self.servos, self._goals, since, self._count, *self._links)
            self.batch.step()
            self._count += 1
