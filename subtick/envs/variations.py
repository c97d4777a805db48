"""The ways in which a suite's episodes depart from what the controller is told."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from subtick.arm.links import WEIGHT_BEARING
from subtick.arm.parameters import ACCELERATION_UNIT
from subtick.arm.timing import MAX_SUBSTEP_S
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S, Episodes
from subtick.envs.paths import IN_TURN

Variation = Callable[[Episodes, Draws], None]  # changes the episodes in place


def some(episodes: Episodes, draws: Draws, chosen: Mask, variation: Variation) -> None:
    """Apply `variation` to the `chosen` episodes (n,) alone."""
    names = "nominal", "servos", "world", "family", "targets"
    if chosen.any():
        part = replace(episodes, **{name: getattr(episodes, name)[chosen] for name in names})
        variation(part, draws[chosen])
        for name in names:
            getattr(episodes, name)[chosen] = getattr(part, name)


def _carry(episodes: Episodes, mass: Floats | float) -> None:
    """Hold `mass` in kg from start to end."""
    world = episodes.world
    world["payload"], world["pick_up"], world["put_down"] = mass, -1e9, 1e9


def study_cases(episodes: Episodes, draws: Draws) -> None:
    """The six arms of Cornier's study, in turn. His kp of 22.12 and 12.31 stand against 13.64."""
    case = draws.turn // IN_TURN % 6
    servos = episodes.servos
    servos["kp"][case == 1] *= 22.12 / 13.64
    servos["kp"][case == 2] *= 12.31 / 13.64
    servos["dry"][case == 3] *= 2.5
    servos["damping"][case == 3] *= 1.5
    _carry(episodes, np.select([case == 4, case == 5], [0.15, 0.2]))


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


def real_spread(episodes: Episodes, draws: Draws) -> None:
    """Arms as varied as those fitted from real logs, with the backlash of bench tests."""
    servos, nominal = episodes.servos, episodes.nominal
    strength = 1 + draws.within("arm's kp", 0.13, (1,)) + draws.within("kp", 0.12)
    servos["kp"] *= strength
    servos["max_torque"] *= strength
    servos["damping"] *= strength * (1 + draws.within("lag", 0.17))
    later = draws.within("arm's dead time", 0.004, (1,)) + draws.within("dead time", 0.002)
    servos["dead_time"] = np.maximum(servos["dead_time"] + later, 0)
    episodes.world["lateness"] = 0.003

    quick = draws.chance("quick profile", 1 / 3)
    limit = draws.uniform("quick limit", 170, 330) / ACCELERATION_UNIT
    usual = nominal["acceleration"] * (1 + draws.within("acceleration", 0.15))
    servos["acceleration"] = np.where(quick & (usual > 0), limit, usual)
    servos["derivative_s"] *= 1 + draws.within("clock", 0.02)  # each servo has its own clock

    servos["dry"] *= draws.log_uniform("dry", 2 / 3, 3 / 2)
    servos["load_share"] *= 1 + draws.within("load share", 1 / 3)
    servos["motor_share"] = draws.uniform("motor share", 0.3, 0.55)
    servos["stiction"] *= 1 + draws.within("stiction", 0.6)
    for name, factor in ("stribeck_speed", 1.5), ("sigma", 2), ("rotor_inertia", 1.6):
        servos[name] *= draws.log_uniform(name, 1 / factor, factor)
    servos["gear_pitch"] = draws.log_uniform("gear pitch", 8, 60)
    servos["roughness"] = draws.uniform("roughness", 0, 0.2)

    servos["backlash"] *= draws.uniform("backlash", 0.2, 1.8)
    servos["gear_stiffness"] *= draws.log_uniform("gear stiffness", 0.5, 3)
    servos["link_friction"] *= draws.log_uniform("link friction", 0.5, 2)
    servos["zero"][:, WEIGHT_BEARING] += draws.within("zero", 0.08, (len(WEIGHT_BEARING),))


def ordinary(episodes: Episodes, draws: Draws) -> None:
    """Nothing odd."""


def twice_as_stiff(episodes: Episodes, draws: Draws) -> None:
    episodes.servos["kp"] *= 2


def heavy(episodes: Episodes, draws: Draws) -> None:
    """400 g in the gripper, and a degree of play in the gears."""
    _carry(episodes, 0.4)
    episodes.servos["backlash"] = 0.0087


def worn(episodes: Episodes, draws: Draws) -> None:
    """Gears with 15 mrad of backlash each way."""
    episodes.servos["backlash"] = 0.015


def loose(episodes: Episodes, draws: Draws) -> None:
    """Links with so little friction of their own that they rattle in their backlash."""
    servos = episodes.servos
    servos["link_friction"], servos["gear_stiffness"], servos["dead_time"] = 0.004, 400, 0.008
    servos["backlash"] = draws.uniform("loose backlash", 0.002, 0.006)


ODD_ARMS = {kind.__name__: kind for kind in (ordinary, twice_as_stiff, heavy, worn, loose)}


def odd_arms(episodes: Episodes, draws: Draws) -> None:
    """Each of `ODD_ARMS` in turn, so that 20 episodes give each kind every path family."""
    for index, kind in enumerate(ODD_ARMS.values()):
        some(episodes, draws, draws.turn // IN_TURN % len(ODD_ARMS) == index, kind)


def long_holds(episodes: Episodes, draws: Draws) -> None:
    """A short move and then a hold: in turn on a tick or between two, and with 0 or 200 g."""
    episodes.take_family(draws, "settle")
    end, between = episodes.targets[:, -1], draws.turn[:, None] // 2 % 2
    held = (np.rint(end / TICK) + between * draws.uniform("between ticks", 0.25, 0.75)) * TICK
    episodes.targets[:] += (held - end)[:, None]
    _carry(episodes, 0.2 * (draws.turn % 2))


def pressed(episodes: Episodes, draws: Draws) -> None:
    """A hand presses the tip 10 to 40 mm in any direction, for 1 to 2.5 s, and lets go."""
    world, direction = episodes.world, draws.normal("press direction", (3,))
    world["press_direction"] = direction / np.linalg.norm(direction, axis=1, keepdims=True)
    world["press_depth"] = draws.uniform("press depth", 0.01, 0.04, ())
    world["press_stiffness"] = draws.log_uniform("press stiffness", 150, 600, ())
    world["press_from"] = draws.uniform("press from", 1.2, 2, ())
    world["press_until"] = world["press_from"] + draws.uniform("press for", 1, 2.5, ())


def uneven_steps(episodes: Episodes, draws: Draws) -> None:
    """A busy computer: up to a fifth of the goals are late, and up to one in twenty is missed."""
    episodes.world["late_steps"] = draws.uniform("late steps", 0, 0.2, ())
    episodes.world["missed_steps"] = draws.uniform("missed steps", 0, 0.05, ())


def drawing(episodes: Episodes, draws: Draws) -> None:
    episodes.take_family(draws, "drawing")


def teleoperated(episodes: Episodes, draws: Draws) -> None:
    """A hand on a leader arm, whose encoders give one action a step."""
    episodes.take_family(draws, "hand")
    episodes.preview_s = 0
    episodes.world["action_tick"] = TICK
    episodes.world["action_noise"] = draws.uniform("action noise", 0, 0.001, ())


def chunked(episodes: Episodes, draws: Draws) -> None:
    """A policy's chunks: noisy, each a little off the last, and late by its inference."""
    world = episodes.world
    world["action_noise"] = draws.log_uniform("action noise", 0.001, 0.005, ())
    world["chunk_s"] = draws.log_uniform("chunk", 0.2, 1, ())
    world["chunk_lag"] = draws.uniform("chunk lag", 0, 0.1, ())
    world["chunk_spread"] = draws.uniform("chunk spread", 0, 0.005, ())


def payload(lightest: float, heaviest: float) -> Variation:
    """A mass in kg that the gripper picks up and later puts down."""
    return partial(_pick_up, lightest, heaviest)


def _pick_up(lightest: float, heaviest: float, episodes: Episodes, draws: Draws) -> None:
    world = episodes.world
    world["payload"] = draws.uniform("payload", lightest, heaviest, ())
    world["pick_up"] = draws.uniform("pick up", -1.3, 4, ())
    world["put_down"] = world["pick_up"] + draws.uniform("carry", 1.5, 6.7, ())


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
    world["dropped_reads"] = 0.01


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


def keep_integrable(episodes: Episodes) -> None:
    """A stiff friction spring on a fitted arm's light rotor would ring at the substep's rate."""
    servos, h = episodes.servos, MAX_SUBSTEP_S
    stiffest = 2 * (servos["rotor_inertia"] + h * servos["damping"]) / h**2
    servos["sigma"] = np.minimum(servos["sigma"], np.maximum(stiffest, episodes.nominal["sigma"]))
