"""The suites: what the controller is told, and how the true arm departs from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from subtick.arm.constants import ConstantsSource, as_records, load_constants
from subtick.arm.plant import MAX_SUBSTEP_S
from subtick.arm.timing import period
from subtick.arm.units import JOINTS
from subtick.arrays import Floats
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S, Episodes, plain_episodes
from subtick.envs.paths import FAMILIES
from subtick.errors import look_up

Variation = Callable[[Episodes, Draws], None]  # changes the episodes in place


def study_cases(episodes: Episodes, draws: Draws) -> None:
    """The six arms of Cornier's study, in turn. His kp of 22.12 and 12.31 stand against 13.64."""
    case = draws.turn // len(FAMILIES) % 6
    servos, world = episodes.servos, episodes.world
    servos["kp"][case == 1] *= 22.12 / 13.64
    servos["kp"][case == 2] *= 12.31 / 13.64
    servos["dry"][case == 3] *= 2.5
    servos["damping"][case == 3] *= 1.5
    world["payload"] = np.select([case == 4, case == 5], [0.15, 0.2])
    world["pick_up"], world["put_down"] = -1e9, 1e9


def _gains_off(episodes: Episodes, kp: Floats, damping: Floats) -> None:
    episodes.servos["kp"] = episodes.nominal["kp"] * (1 + kp)
    episodes.servos["damping"] = episodes.nominal["damping"] * (1 + damping)


def drift(episodes: Episodes, draws: Draws) -> None:
    """Every constant is a little off, and friction has a form that the controller is not told."""
    servos = episodes.servos
    _gains_off(episodes, draws.within("kp", 0.15), draws.within("damping", 0.15))
    servos["dry"] *= 1 + draws.within("dry", 0.5)
    servos["band"] *= 1 + draws.within("band", 0.25)
    servos["dead_time"] = np.maximum(servos["dead_time"] + draws.within("dead time", 0.005), 0)
    servos["stiction"] += draws.uniform("stiction", 0, 0.5)
    servos["load_share"] += draws.uniform("load share", 0, 0.25)
    servos["sigma"] = draws.log_uniform("sigma", 100, 1500)
    episodes.world["lateness"] = 0.003


def payload(lightest: float, heaviest: float) -> Variation:
    """A mass in kg that the gripper picks up and later puts down."""

    def vary(episodes: Episodes, draws: Draws) -> None:
        world = episodes.world
        world["payload"] = draws.uniform("payload", lightest, heaviest, ())
        world["pick_up"] = draws.uniform("pick up", -1.3, 4, ())
        world["put_down"] = world["pick_up"] + draws.uniform("carry", 1.5, 6.7, ())

    return vary


def load_share_either_way(episodes: Episodes, draws: Draws) -> None:
    share = episodes.nominal["load_share"] + draws.within("load share", 0.15)
    episodes.servos["load_share"] = np.maximum(share, 0)


def far_off(episodes: Episodes, draws: Draws) -> None:
    """Gains beyond what training may draw, a push on one joint, and repeated readings."""

    def off(name: str) -> Floats:
        return draws.uniform(f"far {name}", 0.25, 0.35) * np.sign(draws.within(name, 1))

    _gains_off(episodes, off("kp"), off("damping"))
    world = episodes.world
    pushed = draws.uniform("pushed joint", 0, JOINTS, (1,)).astype(int) == np.arange(JOINTS)
    world["push"] = 0.3 * pushed * np.sign(draws.within("push", 1))
    world["push_from"] = draws.uniform("push from", 0, PATH_S - 0.3, ())
    world["push_until"] = world["push_from"] + 0.3
    world["repeats"] = 0.01


def held_out_effects(episodes: Episodes, draws: Draws) -> None:
    """Three effects that no training episode has, to measure transfer."""
    episodes.servos["motor_lag"] = draws.uniform("motor lag", 0.002, 0.008)
    episodes.servos["play"] = draws.uniform("play", 0, 0.0005)
    episodes.servos["droop"] = draws.uniform("droop", 0.01, 0.05, (1,))


def keep_movable(episodes: Episodes) -> None:
    """Friction that grows as fast as the motor's torque would lock a joint for good.

    Draws around a fitted arm can get there; those around the built-in constants cannot.
    """
    servos = episodes.servos
    most = np.maximum(
        1.5 / (1 + servos["stiction"]),
        episodes.nominal["load_share"] * (servos["stiction"] <= episodes.nominal["stiction"]),
    )
    servos["load_share"] = np.minimum(servos["load_share"], most)


def _keep_integrable(episodes: Episodes) -> None:
    """A stiff friction spring on a fitted arm's light rotor would ring at the substep's rate."""
    servos, h = episodes.servos, MAX_SUBSTEP_S
    stiffest = 2 * (servos["rotor_inertia"] + h * servos["damping"]) / h**2
    servos["sigma"] = np.minimum(servos["sigma"], np.maximum(stiffest, episodes.nominal["sigma"]))


@dataclass(frozen=True)
class Suite:
    constants: str  # what the controller is told, unless the user names other constants
    variations: tuple[Variation, ...] = ()

    def draw(
        self,
        draws: Draws,
        rate_hz: float,
        constants: ConstantsSource | None = None,
        path_s: float = PATH_S,
    ) -> Episodes:
        nominal = as_records(load_constants(constants or self.constants))
        episodes = plain_episodes(draws, nominal, period(rate_hz), path_s)
        for vary in self.variations:
            vary(episodes, draws)
        keep_movable(episodes)
        _keep_integrable(episodes)
        return episodes


SUITES = {
    "nominal": Suite("study"),
    "study": Suite("study", (study_cases,)),
    "drift": Suite("so101", (drift,)),
    "load": Suite("so101", (drift, payload(0, 0.2))),
    "sticky": Suite("sticky", (drift, payload(0, 0.2), load_share_either_way)),
    "unseen": Suite("so101", (drift, payload(0.3, 0.4), far_off)),
    "heldout": Suite("so101", (drift, payload(0, 0.2), held_out_effects)),
}


def get_suite(name: str) -> Suite:
    return look_up(SUITES, name, "suite")
