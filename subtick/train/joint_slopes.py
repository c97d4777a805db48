"""A learned model of one step of the true joint, of which only the slopes are used.

The forward pass is always the true plant. The model learns from the same steps, and carries the
gradient back through them: stochastic value gradients (Heess et al., 2015). It sees the truth, and
is no part of the controller.
"""

import numpy as np
import torch
from torch import Tensor, nn

from subtick.arm.parameters import dead_band, max_accel, stiffness
from subtick.arm.units import TICK
from subtick.arrays import Floats
from subtick.control.dynamics import USUAL_ACCEL
from subtick.envs.simulation import Simulation

# The joint's state, with torques over the stiffness, and the unit in which the model gives each.
# `stale` is the error that the D term last sampled, minus the present one.
STATES = {
    **{"angle": 0.3, "speed": 0.3, "slack": 0.008, "slack_speed": 0.3, "friction": 0.025},
    **{"setpoint": 0.01, "setpoint_speed": 0.5, "derivative": 0.02, "stale": 0.005},
}
CARRIED = (*STATES, "newer", "older")  # with the two goals that act in a step
_GIVEN = (*CARRIED, "backlash", "load")

# Sums of those, each seen through asinh in one or two units.
_SUMS: list[tuple[dict[str, int], tuple[float, ...]]] = [
    ({"speed": 1}, (0.03, 0.5)),
    ({"speed": 1, "slack_speed": 1}, (0.03, 0.5)),
    ({"slack": 1}, (0.006,)),
    ({"slack": 1, "backlash": -1}, (0.002,)),
    ({"slack": 1, "backlash": 1}, (0.002,)),
    ({"friction": 1}, (0.015,)),
    ({"load": 1}, (0.03,)),
    ({"setpoint": 1, "angle": -1}, (0.005, 0.04)),
    ({"setpoint": 1, "angle": -1, "load": -1, "friction": -1}, (0.01,)),
    ({"setpoint_speed": 1}, (0.5,)),
    ({"derivative": 1}, (0.01,)),
    ({"stale": 1}, (0.005,)),
    ({"newer": 1, "setpoint": -1}, (0.006, 0.04)),
    ({"older": 1, "setpoint": -1}, (0.006, 0.04)),
    ({"newer": 1, "angle": -1, "load": -1}, (0.03,)),
]
_SUM = np.array(
    [[terms.get(name, 0) / unit for name in _GIVEN] for terms, units in _SUMS for unit in units]
).T
_INPUTS = _SUM.shape[1] + 26
_WIDTH = 64
_BLUR = 0.08  # noise on the sums that the model learns from, which smooths its slopes

# A link that rattles in its backlash is chaotic, and slopes through it grow without bound. So a
# change to the state enters the next step with the link at the rotor's speed, and half way to it.
_CALMED = np.eye(len(CARRIED))
for _link, _slack, _share in ("angle", "slack", 0.5), ("speed", "slack_speed", 1.0):
    _CALMED[CARRIED.index(_slack), [CARRIED.index(_link), CARRIED.index(_slack)]] = (
        _share,
        1 - _share,
    )
_ORIGINS = np.zeros((len(CARRIED), len(STATES)))  # from which the model's results are measured
_ORIGINS[0, 0] = _ORIGINS[CARRIED.index("newer"), CARRIED.index("setpoint")] = 1


class JointSlopes(nn.Module):
    """A gated MLP that all joints share, from `TrueSteps.inputs` to its `results`."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(_INPUTS, 2 * _WIDTH)
        self.second = nn.Linear(_WIDTH, 2 * _WIDTH)
        self.last = nn.Linear(_WIDTH, len(STATES))

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = nn.functional.glu(self.first(inputs))
        return self.last(hidden + nn.functional.glu(self.second(hidden)))

    def loss(self, inputs: Tensor, results: Tensor) -> Tensor:
        """The logarithm weighs the results alike, however well each can be known."""
        inputs[..., : _SUM.shape[1]] += _BLUR * torch.randn(*inputs.shape[:-1], _SUM.shape[1])
        return ((self(inputs) - results).square().flatten(0, -2).mean(dim=0) + 1e-3).log().mean()


class TrueSteps:
    """Follows a simulation, and describes each step as `JointSlopes` takes and gives it.

    Attributes:
        state: (arms, 5, STATES), now.
        dead_steps: (arms, 5). The goal sent so many steps ago is the newer of the two that act.
    """

    def __init__(self, sim: Simulation, link_inertia: Floats) -> None:
        servos, dt = sim.episodes.servos, sim.episodes.dt
        self.sim, self._stiffness = sim, stiffness(servos)
        steps, split = np.divmod(servos["dead_time"] / dt, 1)
        self.dead_steps, self._profiled = steps.astype(int), servos["acceleration"] > 0
        self._goals = np.repeat(sim.goal[..., None] * TICK, self.dead_steps.max() + 2, axis=-1)
        self._acting = self.dead_steps[..., None] + [0, 1]
        self._units = np.array(list(STATES.values())) * [dt, *[1] * (len(STATES) - 1)]
        self.state, self._hidden = self._read(self._goals[..., 0])
        self._constants = np.stack(
            [
                np.full(split.shape, 1.5 * np.log(dt * 45)),
                2 * np.log(self._stiffness / 20),
                2 * np.log(servos["damping"] / self._stiffness / 0.045),
                np.log(servos["rotor_inertia"] / self._stiffness / 0.0008),
                np.log(link_inertia / 0.002) / 2,
                3 * split - 1.5,
                100 * servos["dry"] / self._stiffness - 0.7,
                3 * servos["load_share"] - 1.5,
                5 * servos["motor_share"] - 2.2,
                3 * servos["stiction"] - 1,
                np.log(servos["stribeck_speed"] / 0.07),
                np.log(servos["sigma"] / 500),
                servos["grip"] - 1,
                3 * servos["friction_bias"],
                servos["backlash"] / 0.005 - 1,
                np.log(servos["gear_stiffness"] / 500),
                np.log((servos["link_friction"] + 1e-4) / 0.01),
                2 * np.sqrt(USUAL_ACCEL / max_accel(servos)) - 1,
                servos["d_gain"] / servos["p_gain"] - 1.5,
                dead_band(servos) / 0.005,
                servos["startup_force"] / 16 - 1,
                2 * np.log(servos["max_torque"] / self._stiffness / 0.3),
            ],
            axis=-1,
            dtype=np.float32,
        )
        self.input_slopes = torch.zeros(len(CARRIED), _INPUTS)
        self.input_slopes[:, : _SUM.shape[1]] = torch.from_numpy(_CALMED @ _SUM[: len(CARRIED)])
        self.origin_slopes = torch.from_numpy(_CALMED @ _ORIGINS).float()
        self.units = torch.from_numpy(self._units).float()

    def follow(self) -> tuple[Tensor, Tensor]:
        """After a step of the simulation: the model's inputs, and the results that it should give.

        The angle is given as its change, and the setpoint as its distance from the newer goal.
        """
        sim, get = self.sim, self.sim.plant.get
        servos, before, hidden = sim.episodes.servos, self.state, self._hidden
        self._goals = np.dstack([sim.goal * TICK, self._goals[..., :-1]])
        acting = np.take_along_axis(self._goals, self._acting, axis=-1)
        load = (get("gravity") * (1 + servos["extra_weight"]) - get("push")) / self._stiffness
        sums = np.dstack([before, acting, servos["backlash"], load]) @ _SUM
        payload = np.broadcast_to(self.payload[:, None] * 10, load.shape)
        others = np.stack([*hidden, 8 * get("rough_spot"), payload], axis=-1, dtype=np.float32)
        inputs = np.dstack([np.arcsinh(sums, dtype=np.float32), others, self._constants])

        self.state, self._hidden = self._read(acting[..., 0])
        results = self.state - np.dstack([before, acting]) @ _ORIGINS
        results = np.arcsinh(results / self._units, dtype=np.float32)
        return torch.from_numpy(inputs), torch.from_numpy(results)

    @property
    def payload(self) -> Floats:
        """(arms,) kg."""
        return self.sim.plant.blocks["payload"].ravel()[: len(self._goals)]

    def _read(self, goal: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
        """The state, and two things beside it that no goal steers. `goal` is the one acting."""
        get, servos = self.sim.plant.get, self.sim.episodes.servos
        angle, speed = self.sim.angle, self.sim.speed
        setpoint = np.where(self._profiled, get("setpoint"), goal)
        state = (
            *(angle, speed, get("slack") * (servos["backlash"] > 0), get("rotor_speed") - speed),
            *(get("friction") / self._stiffness, setpoint, get("setpoint_speed") * self._profiled),
            get("derivative") / self._stiffness,
            (get("sample") - setpoint + angle) * (servos["d_gain"] > 0),
        )
        phase = get("sample_age") / servos["derivative_s"] % 1 * (servos["d_gain"] > 0)
        return np.stack(state, axis=-1), ((angle - get("encoder")) / TICK * 2 - 1, 3 * phase - 1.5)
