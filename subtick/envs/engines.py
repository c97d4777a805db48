"""The two engines. They share the servos and differ only in the rigid-body step."""

from functools import partial
from typing import Any

import mujoco.batch

from subtick.arm.links import load_model
from subtick.arm.plant import Plant, apply_servos, take_pose
from subtick.arm.servo import LANES, follow_links
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.jit import kernel

_THREADED_FROM = 256  # arms; below this, waking threads costs more than they give


class MujocoPlant(Plant):
    """The reference: MuJoCo moves the links, with the servos' torques applied at each substep."""

    def __init__(self, arms: int, dt: float) -> None:
        super().__init__(arms, dt)
        self._bind()

    def __getstate__(self) -> dict[str, Any]:
        """MuJoCo is handed the whole state at each substep, so a copy just takes a new one."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    def _bind(self) -> None:
        model, arms = load_model(), self.arms
        model.opt.timestep = self.dt / self.substeps
        payload = model.body("payload").id
        if arms == 1:  # a batch costs half as much again for each call
            data = mujoco.MjData(model)
            self._step = partial(mujoco.mj_step, model, data)
            own = data.qpos, data.qvel, data.qfrc_applied, model.dof_armature, model.body_mass
            angle, speed, torque, armature, mass = (each[None] for each in own)
        else:
            batch = mujoco.batch.Batch(model, arms, nthread=0 if arms >= _THREADED_FROM else 1)
            self._step = batch.step
            angle, speed, torque = map(batch.bind, ("qpos", "qvel", "qfrc_applied"))
            armature, mass = map(batch.expand, ("dof_armature", "body_mass"))
        self._arrays, self._payload = (angle, speed, torque, armature), mass[:, payload]

    def advance(self) -> None:
        self._payload[:] = self.blocks["payload"].ravel()[: self.arms]
        arguments = self.blocks, *self._arrays, self.dt, self.substeps
        for substep in range(self.substeps):
            _exchange(*arguments, substep)
            self._step()
        _exchange(*arguments, self.substeps)


@kernel
def _exchange(
    blocks: Records,
    angle: Floats,
    speed: Floats,
    torque: Floats,
    armature: Floats,
    dt: float,
    substeps: int,
    substep: int,
) -> None:
    """Take MuJoCo's state after the last substep, and give it the next one's input."""
    for number, b in enumerate(blocks):
        first = number * LANES
        lanes = min(LANES, len(angle) - first)
        if substep:
            for i in range(lanes):
                for j in range(JOINTS):
                    b.angle[j, i] = angle[first + i, j] - b.zero[j, i]
                    b.speed[j, i] = speed[first + i, j]
            follow_links(b, dt / substeps)
        if substep == substeps:
            b.count += 1
            continue
        take_pose(b)
        apply_servos(b, substep, dt / substeps)
        for i in range(lanes):
            for j in range(JOINTS):
                angle[first + i, j] = b.angle[j, i] + b.zero[j, i]
                speed[first + i, j] = b.speed[j, i]
                torque[first + i, j], armature[first + i, j] = b.torque[j, i], b.armature[j, i]


ENGINES: dict[str, type[Plant]] = {"mujoco": MujocoPlant, "fast": Plant}
