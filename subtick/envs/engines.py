"""The two engines. They share the servos and differ only in the rigid-body step."""

import mujoco.batch

from subtick.arm.links import load_model
from subtick.arm.plant import Indices, Plant, apply_servos, take_pose
from subtick.arm.servo import LANES
from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Records
from subtick.jit import kernel

_THREADED_FROM = 256  # arms; below this, waking threads costs more than they give


class MujocoPlant(Plant):
    """The reference: MuJoCo moves the links, with the servos' torques applied at each substep."""

    def __init__(self, arms: int, dt: float) -> None:
        super().__init__(arms, dt)
        model = load_model()
        model.opt.timestep = dt / self.substeps
        self.batch = mujoco.batch.Batch(model, arms, nthread=0 if arms >= _THREADED_FROM else 1)
        self._state = [self.batch.bind(name) for name in ("qpos", "qvel", "qfrc_applied")]
        self._payload = self.batch.expand("body_mass")[:, model.body("payload").id]

    def place(self, arms: Indices, servos: Records, angle: Floats, payload: Floats) -> Floats:
        self.batch.expand("dof_damping")[arms] = servos["damping"]
        self.batch.expand("dof_armature")[arms] = servos["rotor_inertia"]
        self.batch.qpos[arms], self.batch.qvel[arms] = angle, 0
        return super().place(arms, servos, angle, payload)

    def advance(self) -> None:
        angle, speed, torque = self._state
        self._payload[:] = self.blocks["payload"].ravel()[: self.arms]
        for substep in range(self.substeps):
            _servo_torques(self.blocks, torque, substep, self.dt / self.substeps)
            self.batch.step()
            _take_state(self.blocks, angle, speed)
        self.blocks["count"] += 1


@kernel
def _servo_torques(blocks: Records, torque: Floats, substep: int, h: float) -> None:
    for block in blocks:
        take_pose(block)
        apply_servos(block, substep, h)
    for arm in range(len(torque)):
        for j in range(JOINTS):
            torque[arm, j] = blocks[arm // LANES].torque[j, arm % LANES]


@kernel
def _take_state(blocks: Records, angle: Floats, speed: Floats) -> None:
    for arm in range(len(angle)):
        block, i = blocks[arm // LANES], arm % LANES
        for j in range(JOINTS):
            block.angle[j, i], block.speed[j, i] = angle[arm, j], speed[arm, j]


ENGINES: dict[str, type[Plant]] = {"mujoco": MujocoPlant, "fast": Plant}
