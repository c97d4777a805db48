"""The episodes that networks train on: the suites' arms, and many that differ from them in form.

Gains stay within ±25 % and payloads under 250 g, so that `unseen` stays unseen. No episode has
repeated readings or any of the effects in `heldout`.
"""

import numpy as np

from subtick.arm.constants import BUILT_IN, CONSTANTS, as_records
from subtick.arm.links import JOINT_RANGE
from subtick.arm.servo import plain_servos
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S, Episodes, plain_episodes
from subtick.envs.paths import draw_paths
from subtick.envs.suites import drift, keep_movable, payload

_FASTEST = 2.0  # rad/s


def training_episodes(
    draws: Draws, dt: float, own: Records | None, breadth: float, path_s: float = PATH_S
) -> Episodes:
    """Episodes around the `own` constants (5,), or else around the built-in and random ones.

    `breadth` is the share of episodes whose arm departs from the suites' in form.
    """
    episodes = plain_episodes(draws, _nominal(draws, own, breadth), dt, path_s)
    drift(episodes, draws)
    payload(0, 0.2)(episodes, draws)
    servos, world = episodes.servos, episodes.world
    later = draws.uniform("later", 0, path_s - PATH_S, ())
    world["pick_up"] += later
    world["put_down"] += later
    world["payload"] *= draws.chance("laden", 0.55, ())
    share = episodes.nominal["load_share"]
    servos["load_share"] = np.maximum(servos["load_share"] - np.minimum(share, 0.6) / 5, 0)

    _widen_arms(episodes, draws, draws.chance("wide", breadth, ()))
    _widen_paths(episodes, draws, draws.chance("roaming", 0.6 * breadth, ()))

    exact = draws.uniform("exact", 0, 1, ()) < np.where(episodes.nominal["band"].any(1), 0.02, 0.6)
    servos[exact], key = plain_servos(episodes.nominal[exact]), world["key"][exact]
    world[exact] = 0
    world["key"][exact] = key
    keep_movable(episodes)
    return episodes


def _nominal(draws: Draws, own: Records | None, breadth: float) -> Records:
    if own is not None:
        return own
    pick = draws.uniform("constants", 0, 1, ())
    built_in = np.array([as_records(BUILT_IN[name]) for name in ("so101", "sticky", "study")])
    nominal = built_in[np.digitize(pick, [0.62, 0.84])]
    return np.where(draws.chance("random constants", 0.5 * breadth), _any_arm(draws), nominal)


def _any_arm(draws: Draws) -> Records:
    """Constants such as a fit might give."""
    nominal = np.empty((len(draws), JOINTS), CONSTANTS)
    nominal["kp"] = draws.log_uniform("told kp", 10, 22, (1,)) * draws.log_uniform(
        "kp each", 0.7, 1.4
    )
    lag = draws.log_uniform("told lag", 0.042, 0.12, (1,)) * draws.log_uniform(
        "lag each", 0.8, 1.25
    )
    nominal["damping"] = nominal["kp"] * lag
    dead_time = draws.uniform("told dead time", 0, 0.045, (1,)) + draws.within("dead each", 0.008)
    nominal["dead_time"] = np.maximum(dead_time, 0)
    nominal["band"] = 0.016 * np.maximum(draws.uniform("told band", -0.5, 1), 0) ** 2
    nominal["dry"] = draws.log_uniform("told dry", 0.02, 0.3)
    nominal["load_share"] = np.maximum(draws.uniform("told load share", -0.2, 0.9), 0)
    nominal["stiction"] = np.maximum(draws.uniform("told stiction", -0.4, 1.1), 0)
    nominal["stiction"] *= 1 - nominal["load_share"] / 2
    nominal["sigma"] = draws.log_uniform("told sigma", 100, 5000)
    nominal["rotor_inertia"] = draws.log_uniform("told rotor", 0.003, 0.04, (1,))
    nominal["rotor_inertia"] *= draws.log_uniform("rotor each", 0.7, 1.4)
    nominal["stribeck_speed"] = draws.log_uniform("told stribeck", 0.03, 0.15)
    nominal["grip"] = draws.chance("told grip", 0.7)
    # LeRobot sets an acceleration limit, which fits to its recordings find at about 40 rad/s².
    limited = draws.chance("told limit", 0.5)
    nominal["max_accel"] = np.where(limited, draws.log_uniform("told accel", 30, 55), 1e9)
    nominal["dead_time"] *= np.where(limited, 0.5, 1)
    return nominal


def _widen_arms(episodes: Episodes, draws: Draws, wide: Mask) -> None:
    """Give each of the `wide` (n,) episodes some of the effects that real geared servos have."""
    servos, nominal, world = episodes.servos, episodes.nominal, episodes.world

    def sometimes(table: Records, field: str, probability: float, values: Floats) -> None:
        chosen = wide & draws.chance(f"other {field}", probability, ())
        table[field][chosen] = values[chosen]

    sometimes(servos, "kp", 0.7, nominal["kp"] * (1 + draws.within("kp", 0.25)))
    sometimes(servos, "damping", 0.7, nominal["damping"] * (1 + draws.within("damping", 0.25)))
    sometimes(servos, "dry", 0.4, nominal["dry"] * draws.log_uniform("dry", 0.3, 2.5))
    band = nominal["band"] * draws.uniform("band", 0.5, 1.4) + draws.uniform("more band", 0, 0.001)
    sometimes(servos, "band", 0.3, band)
    dead_time = np.maximum(nominal["dead_time"] + draws.within("all dead times", 0.01, (1,)), 0)
    sometimes(servos, "dead_time", 0.3, dead_time)
    sometimes(servos, "stiction", 0.4, nominal["stiction"] + draws.uniform("stiction", 0, 0.9))
    sometimes(servos, "sigma", 0.6, draws.log_uniform("sigma", 40, 20_000))
    sometimes(servos, "stribeck_speed", 0.6, draws.log_uniform("stribeck", 0.01, 0.25))
    sometimes(servos, "friction_bias", 0.4, draws.within("friction bias", 0.3))
    sometimes(servos, "band_kick", 0.15, draws.uniform("band kick", 0, 0.6, (1,)))
    sometimes(servos, "firmware_tick", 0.3, np.full(nominal.shape, 1e-6))
    sometimes(servos, "max_accel", 0.2, draws.log_uniform("max accel", 35, 400, (1,)))
    sometimes(
        servos,
        "rotor_inertia",
        0.5,
        nominal["rotor_inertia"] * draws.log_uniform("rotor", 0.6, 1.4),
    )
    # Real rotors have been fitted at a quarter of the built-in constants' inertia.
    light = wide & draws.chance("light rotors", 0.15, ())
    servos["rotor_inertia"][light] = draws.log_uniform("light rotor", 0.004, 0.02)[light]
    sometimes(servos, "grip", 0.4, 1.0 * draws.chance("grip", 0.8))
    sometimes(servos, "extra_weight", 0.5, draws.within("extra weight", 0.2))
    sometimes(world, "lateness", 0.5, draws.uniform("lateness", 0, 0.004, ()))
    sometimes(world, "payload", 0.15, draws.uniform("heavy", 0.15, 0.25, ()))
    sometimes(world, "read_noise", 0.3, draws.uniform("read noise", 0, 0.5 * TICK, ()))
    sometimes(world, "mesh_pitch", 0.4, draws.log_uniform("mesh pitch", 8, 150))
    world["cogging"] = draws.uniform("cogging", 0, 0.025)
    world["roughness"] = draws.uniform("roughness", 0, 0.25)
    sometimes(
        world, "push", 0.3, draws.within("tug", 0.15) * draws.chance("tugged", 0.5, (JOINTS,))
    )
    world["push_from"] = draws.uniform("push from", 0, PATH_S, ())
    world["push_until"] = world["push_from"] + draws.log_uniform("push for", 0.1, 3, ())


def _widen_paths(episodes: Episodes, draws: Draws, roaming: Mask) -> None:
    """Send the `roaming` (n,) episodes over the whole range, from a crawl to `_FASTEST`."""
    draws, time = draws[roaming], episodes.time[roaming]
    if not len(draws):
        return
    tempo = draws.log_uniform("tempo", 0.6, 2, (1,))
    offsets = draw_paths(draws, 1 + draws.turn % 3, time * tempo)
    top_speed = np.abs(np.diff(offsets, axis=1)).max(axis=1) / episodes.dt
    size = draws.log_uniform("size", 0.2, 3, (1,)) * ~draws.chance("resting", 0.2, (JOINTS,))
    size = np.minimum(size, _FASTEST / (top_speed + 1e-9))
    pose = draws.within("anywhere", 0.9) * JOINT_RANGE[:, 1]
    targets = pose[:, None] + size[:, None] * offsets
    # Recorded targets, such as a leader arm's, are themselves rounded.
    rounded = draws.chance("rounded", 0.25, (1, 1))
    episodes.targets[roaming] = np.where(rounded, np.rint(targets / TICK) * TICK, targets)
