"""The classical planners and observers, by name. Every other list of them is made from these."""

from subtick.baselines.observers.ekf import Ekf
from subtick.baselines.observers.fixed_gain import AlphaBeta, Eso, WHat
from subtick.baselines.observers.kalman import Kalman
from subtick.baselines.observers.particle import Particle
from subtick.baselines.observers.raw import Raw
from subtick.baselines.planners.direct import Direct
from subtick.baselines.planners.fitted import Fitted
from subtick.baselines.planners.inverse import Inverse
from subtick.baselines.planners.mpc import Mpc
from subtick.baselines.planners.pi import Pi
from subtick.baselines.planners.solve import Solve
from subtick.control.observer import Observer
from subtick.control.planner import Planner

PLANNERS: dict[str, type[Planner]] = {
    "direct": Direct,
    "inv": Inverse,
    "pi": Pi,
    "solve": Solve,
    "mpc": Mpc,
    "fitted": Fitted,
}
OBSERVERS: dict[str, type[Observer]] = {
    "raw": Raw,
    "alphabeta": AlphaBeta,
    "w_hat": WHat,
    "eso": Eso,
    "kalman": Kalman,
    "ekf": Ekf,
    "particle": Particle,
}
