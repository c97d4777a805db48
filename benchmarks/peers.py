"""What subtick is timed against: bare MuJoCo, and do-mpc on a smoothed form of mpc's problem."""

import warnings

import mujoco
import mujoco.batch
import numpy as np

from subtick.arm.links import MJCF
from subtick.control.planner import Planner

warnings.filterwarnings("ignore", r"\s*casadi: a numpy")  # from inside do-mpc
with warnings.catch_warnings(action="ignore"):
    import casadi
    import do_mpc


def bare_model():
    """Our arm with position actuators and dry friction, and nothing else to do."""
    spec = mujoco.MjSpec.from_file(str(MJCF))
    spec.option.timestep = 1 / 240
    spec.option.disableflags = mujoco.mjtDisableBit.mjDSBL_CONTACT
    for joint in spec.joints:
        joint.frictionloss = 0.12
        actuator = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.set_to_position(kp=16, kv=1.7)
    return spec.compile()


def bare_batch(arms):
    batch = mujoco.batch.Batch(bare_model(), arms, nthread=1)
    controls = batch.bind("ctrl")

    def step(action):
        controls[:] = action
        batch.step(nstep=8)

    return step


def bare_loop():
    model = bare_model()
    data = mujoco.MjData(model)

    def step(action):
        data.ctrl[:] = action
        for _ in range(8):
            mujoco.mj_step(model, data)

    return step


class DoMpc(Planner):
    """One arm's problem for IPOPT, warm-started, with tanh for the corners of the dead band.

    It has the estimate of `mpc`, and a simpler model: friction is taken along the target, and
    there is no firmware. The dead time is under a step.
    """

    def plan(self, estimate):
        if not hasattr(self, "solver"):
            self._build()
        course, horizon = self.model.course[0], self.model.horizon
        loads = (course["load"] - course["friction"])[:, : horizon + 1]
        loads += estimate.w[0, :, : horizon + 1]
        ahead = np.concatenate([course["target"][:, : horizon + 1], loads])
        self._ahead.master = casadi.DM(ahead.T.ravel())
        state = np.r_[estimate.angle[0], estimate.speed[0], self.model.joints["sent"][0, :, 0]]
        return self.solver.make_step(state).T

    def _build(self):
        joints, model = self.model.joints[0], do_mpc.model.Model("discrete")
        angle, speed, older = (model.set_variable("_x", name, 5) for name in ("q", "v", "older"))
        newer = model.set_variable("_u", "newer", 5)
        _, load = (model.set_variable("_tvp", name, 5) for name in ("target", "load"))
        gap, band = newer + (older - newer) * joints["split"] - angle, casadi.DM(joints["band"])
        terms = angle, speed, angle + gap - band * casadi.tanh(gap / band) + load
        for row, name in enumerate(("q", "v")):
            weights = self.model.linear_step()[0, :, row].T
            model.set_rhs(name, sum(term * w for term, w in zip(terms, weights, strict=True)))
        model.set_rhs("older", newer)
        model.setup()

        self.solver = solver = do_mpc.controller.MPC(model)
        solver.settings.n_horizon, solver.settings.t_step = self.model.horizon, self.model.dt
        solver.settings.store_lagr_multiplier = False
        solver.settings.supress_ipopt_output()
        cost = 1e4 * casadi.sumsqr(model.x["q"] - model.tvp["target"])
        solver.set_objective(mterm=cost, lterm=cost)
        solver.set_rterm(newer=1e4 * 0.01)
        self._ahead = solver.get_tvp_template()
        solver.set_tvp_fun(lambda time: self._ahead)
        solver.setup()
        solver.set_initial_guess()
