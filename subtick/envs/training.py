"""The episodes that networks train on: the suites' arms, and many that differ from them in form.

No episode has repeated readings or any of the effects in `heldout`. Where the controller is told of
an ideal servo, gains stay within ±25 % and payloads under 250 g, so that `unseen` stays unseen.
"""

from collections.abc import Callable

import numpy as np

from subtick.arm.constants import as_records
from subtick.arm.links import JOINT_RANGE
from subtick.arm.parameters import ACCELERATION_UNIT, MAX_DUTY, duty_torque
from subtick.arm.units import JOINTS, TICK
from subtick.arrays import Floats, Mask, Records
from subtick.envs import variations as vary
from subtick.envs.draws import Draws
from subtick.envs.episodes import PATH_S, Episodes, plain_episodes
from subtick.envs.paths import draw_paths

_FASTEST = 2.0  # rad/s
_IDEAL_SHARES = {"so101": 0.58, "sticky": 0.27, "study": 0.15}


def training_episodes(
    draws: Draws, dt: float, own: Records | None, breadth: float, path_s: float, real_servo: bool
) -> Episodes:
    """Episodes around the `own` constants (5,), or else around the built-in and random ones.

    Those are of a `real_servo`, or of an ideal one.
    `breadth` is the share of episodes whose arm departs from the suites' in form.
    """
    fitted = draws.chance("fitted", 0.6 * breadth, ()) if own is None else np.ones(len(draws), bool)
    told = _nominal(draws, fitted, real_servo) if own is None else own
    episodes = plain_episodes(draws, told, dt, path_s)
    servos, nominal, world = episodes.servos, episodes.nominal, episodes.world
    real, wide = nominal["d_gain"].any(axis=1), draws.chance("wide", breadth, ())
    spread = real & ~(fitted & draws.chance("well fitted", 0.65, ()))
    vary.some(episodes, draws, spread, vary.real_spread)
    vary.some(episodes, draws, ~spread, _drift_either_way)
    vary.some(episodes, draws, wide, _widen_arms)
    vary.some(episodes, draws, wide & real, _widen_real_arms)

    vary.payload(0, 0.2)(episodes, draws)
    later = draws.uniform("later", 0, path_s - PATH_S, ())
    world["pick_up"] += later
    world["put_down"] += later
    world["payload"] *= draws.chance("laden", 0.65, ()) * (1 + 0.25 * wide)
    _widen_paths(episodes, draws, draws.chance("roaming", 0.6 * breadth, ()))

    plain = ~real & ~nominal["band"].any(axis=1)
    exact = draws.uniform("exact", 0, 1, ()) < np.where(plain, 0.6, 0.02)
    servos[exact], key = nominal[exact], world["key"][exact]
    world[exact] = 0
    world["key"][exact] = key
    vary.keep_movable(episodes)
    return episodes


def add_hard_cases(episodes: Episodes, draws: Draws, share: float, told_stiff: bool) -> None:
    """Make this `share` of the real arms odd, held or pressed, or send their targets in jumps.

    As many have a busy computer. With `told_stiff`, as many have stiff servos, and are told so.
    """
    real = episodes.nominal["d_gain"].any(axis=1)

    def sometimes(name: str, probability: float, variation: vary.Variation) -> None:
        vary.some(episodes, draws, real & draws.chance(name, probability, ()), variation)

    sometimes("stiff", share * told_stiff, _stiffen)
    sometimes("busy", share / 2, vary.uneven_steps)
    for name, kind in vary.ODD_ARMS.items():
        sometimes(name, share * 0.14, kind)
    sometimes("long hold", share * 0.25, _hold_anywhere)
    sometimes("pressed", share * 0.08, _press_a_hold)
    sometimes("jumps", share * (0.08 if episodes.preview_s is None else 0.7), _jump)
    vary.keep_integrable(episodes)


def stall(episodes: Episodes, draws: Draws, per_s: float) -> None:
    """Stop the target dead for half a second at random moments, as when a program hangs."""
    stops = draws.chance("stall", per_s * episodes.dt, episodes.time.shape[1:])
    steps = np.arange(stops.shape[1])
    since = steps - np.maximum.accumulate(np.where(stops, steps, -stops.shape[1]), axis=1)
    rows = (since * episodes.dt >= 0.5).cumsum(axis=1).clip(1) - 1
    episodes.targets[:] = np.take_along_axis(episodes.targets, rows[..., None], axis=1)


def _stiffen(episodes: Episodes, draws: Draws) -> None:
    for servos in episodes.nominal, episodes.servos:
        servos[["p_gain", "acceleration"]] = as_records("stiff")[["p_gain", "acceleration"]]


def _hold_anywhere(episodes: Episodes, draws: Draws) -> None:
    """`long_holds`, with a payload that does not follow from the path's family."""
    vary.long_holds(episodes, draws)
    episodes.world["payload"] = draws.uniform("held", -0.15, 0.25, ()).clip(0)


def _press_a_hold(episodes: Episodes, draws: Draws) -> None:
    _hold_anywhere(episodes, draws)
    vary.pressed(episodes, draws)


def _jump(episodes: Episodes, draws: Draws) -> None:
    """The target stands, leaps within a moment, and later leaps back."""
    size = draws.log_uniform("jump", 0.02, 0.8) * np.sign(draws.within("jump way", 1))
    size *= draws.chance("jumping", 0.4, (JOINTS,))
    lasts, time = draws.uniform("jump time", -0.1, 0.25, (1,)).clip(1e-3), episodes.time
    out, back = (draws.uniform(f"jump at {at}", at, at + 1.5, (1,)) for at in (0.5, 3.5))
    progress = ((time - out) / lasts).clip(0, 1) - ((time - back) / lasts).clip(0, 1)
    episodes.targets[:] = episodes.targets[:, :1].clip(-1, 1) + progress[..., None] * size[:, None]


def _drift_either_way(episodes: Episodes, draws: Draws) -> None:
    vary.drift(episodes, draws)
    servos, share = episodes.servos, episodes.nominal["load_share"]
    servos["load_share"] = np.maximum(servos["load_share"] - np.minimum(share, 0.6) / 5, 0)
    vary.keep_integrable(episodes)


def _nominal(draws: Draws, fitted: Mask, real_servo: bool) -> Records:
    shares = {"lerobot": 1.0} if real_servo else _IDEAL_SHARES
    built_in = np.array([as_records(name) for name in shares])
    pick = draws.uniform("constants", 0, 1, ())
    nominal = built_in[np.digitize(pick, np.cumsum(list(shares.values()))[:-1])]
    nominal[fitted] = (_any_real_arm if real_servo else _any_ideal_arm)(draws[fitted])
    return nominal


def _around(draws: Draws, name: str, low: float, high: float, apart: float) -> Floats:
    """A value for each arm, from which its joints are up to the factor `apart` off."""
    arm = draws.log_uniform(f"fitted {name}", low, high, (1,))
    return arm * draws.log_uniform(f"fitted {name} of a joint", 1 / apart, apart)


def _any_real_arm(draws: Draws) -> Records:
    """Constants such as a fit to a real arm gives."""
    arm = np.tile(as_records("lerobot"), (len(draws), 1))
    arm["kp"] = _around(draws, "kp", 12, 22, 1.25)
    arm["max_torque"] = duty_torque(arm["kp"], MAX_DUTY)
    arm["damping"] = arm["kp"] * _around(draws, "lag", 0.04, 0.065, 1.2)
    arm["dead_time"] = _around(draws, "dead time", 0.007, 0.036, 1.2)
    arm["dry"] = _around(draws, "dry", 0.07, 0.18, 1.6)
    arm["load_share"] = draws.uniform("fitted load share", 0.25, 0.9)
    arm["stiction"] = draws.uniform("fitted stiction", 0, 0.65)
    arm["sigma"] = _around(draws, "sigma", 220, 1200, 1.5)
    arm["rotor_inertia"] = _around(draws, "rotor", 0.006, 0.03, 1.25)
    arm["stribeck_speed"] = _around(draws, "stribeck", 0.04, 0.12, 1.4)
    arm["backlash"] = _around(draws, "backlash", 0.0006, 0.008, 1.7)
    arm["gear_stiffness"] = _around(draws, "gears", 200, 1500, 1.2)
    arm["d_gain"] = _around(draws, "d", 20, 40, 1.15)
    quick = draws.chance("fitted quick", 0.35)
    limit = np.where(
        quick, _around(draws, "quick", 150, 800, 1.1), _around(draws, "a", 34, 46, 1.1)
    )
    arm["acceleration"] = limit / ACCELERATION_UNIT
    arm["p_gain"] = np.where(draws.chance("other P", 0.12), 32, 16)
    return arm


def _any_ideal_arm(draws: Draws) -> Records:
    """Constants such as a fit of the ideal law gives."""
    arm = np.tile(as_records("study"), (len(draws), 1))
    arm["kp"] = _around(draws, "kp", 10, 22, 1.4)
    arm["damping"] = arm["kp"] * _around(draws, "lag", 0.042, 0.12, 1.25)
    dead_time = draws.uniform("fitted dead time", 0, 0.045, (1,)) + draws.within("dead each", 0.008)
    arm["band"] = 0.016 * np.maximum(draws.uniform("fitted band", -0.5, 1), 0) ** 2
    arm["dry"] = draws.log_uniform("fitted dry", 0.02, 0.3)
    arm["load_share"] = np.maximum(draws.uniform("fitted load share", -0.2, 0.9), 0)
    arm["stiction"] = np.maximum(draws.uniform("fitted stiction", -0.4, 1.1), 0)
    arm["stiction"] *= 1 - arm["load_share"] / 2
    arm["sigma"] = draws.log_uniform("fitted sigma", 100, 2000)
    arm["rotor_inertia"] = _around(draws, "rotor", 0.005, 0.04, 1.4)
    arm["stribeck_speed"] = draws.log_uniform("fitted stribeck", 0.03, 0.15)
    arm["grip"] = draws.chance("fitted grip", 0.7)
    limited = draws.chance("fitted limit", 0.5)
    arm["acceleration"] = limited * draws.log_uniform("fitted accel", 30, 55) / ACCELERATION_UNIT
    arm["dead_time"] = np.maximum(dead_time, 0) * np.where(limited, 0.5, 1)
    return arm


def _sometimes(draws: Draws, table: Records, kind: str) -> Callable[[str, float, Floats], None]:
    def change(field: str, probability: float, values: Floats) -> None:
        chosen = draws.chance(f"{kind} {field}", probability, ())
        table[field][chosen] = values[chosen]

    return change


def _widen_arms(episodes: Episodes, draws: Draws) -> None:
    """Some of the effects that geared servos have, and that no constants tell of."""
    servos, nominal, world = episodes.servos, episodes.nominal, episodes.world
    sometimes = _sometimes(draws, servos, "other")
    sometimes("kp", 0.6, nominal["kp"] * (1 + draws.within("wide kp", 0.25)))
    sometimes("damping", 0.6, nominal["damping"] * (1 + draws.within("wide damping", 0.25)))
    sometimes("dry", 0.4, nominal["dry"] * draws.log_uniform("dry", 0.3, 2.5))
    sometimes("band", 0.3, nominal["band"] * draws.uniform("band", 0.5, 1.4))
    dead_time = np.maximum(nominal["dead_time"] + draws.within("all dead times", 0.012, (1,)), 0)
    sometimes("dead_time", 0.4, dead_time)
    sometimes("stiction", 0.3, draws.uniform("stiction", 0, 0.9))
    sometimes("sigma", 0.5, draws.log_uniform("sigma", 40, 20_000))
    sometimes("stribeck_speed", 0.5, draws.log_uniform("stribeck", 0.01, 0.25))
    sometimes("friction_bias", 0.4, draws.within("friction bias", 0.3))
    sometimes("startup_force", 0.15, draws.uniform("start-up force", 0, 24, (1,)))
    sometimes("firmware_tick", 0.15, np.full(nominal.shape, 1e-6))
    sometimes("acceleration", 0.2, draws.log_uniform("accel", 35, 400, (1,)) / ACCELERATION_UNIT)
    sometimes("rotor_inertia", 0.5, draws.log_uniform("rotor", 0.006, 0.04, (1,)))
    sometimes("grip", 0.4, 1.0 * draws.chance("grip", 0.7))
    sometimes("extra_weight", 0.5, draws.within("extra weight", 0.2))
    sometimes("noise", 0.25, draws.uniform("read noise", 0, 0.3 * TICK, (1,)))
    sometimes("gear_pitch", 0.4, draws.log_uniform("gear pitch", 8, 150))
    sometimes("cogging", 0.5, draws.uniform("cogging", 0, 0.025))
    sometimes("roughness", 0.7, draws.uniform("roughness", 0, 0.25))
    vary.keep_integrable(episodes)

    sometimes = _sometimes(draws, world, "other")
    sometimes("lateness", 0.5, draws.uniform("lateness", 0, 0.004, ()))
    sometimes("push", 0.3, draws.within("tug", 0.15) * draws.chance("tugged", 0.5, (JOINTS,)))
    world["push_from"] = draws.uniform("push from", 0, PATH_S, ())
    world["push_until"] = world["push_from"] + draws.log_uniform("push for", 0.1, 3, ())


def _widen_real_arms(episodes: Episodes, draws: Draws) -> None:
    """Other firmware, other gears, and the P or the supply of an owner who has changed them."""
    servos = episodes.servos
    sometimes = _sometimes(draws, servos, "real")
    sometimes("kp", 0.2, servos["kp"] * draws.log_uniform("far kp", 0.5, 2, (1,)))
    sometimes("damping", 0.1, servos["damping"] * draws.log_uniform("far lag", 1, 2.2, (1,)))
    sometimes("dead_time", 0.12, draws.uniform("late", 0.02, 0.04, (1,)))
    sometimes("load_share", 0.4, draws.uniform("any load share", 0.1, 0.95))
    sometimes("motor_share", 0.4, draws.uniform("any motor share", 0.2, 0.6))
    sometimes("backlash", 0.5, draws.log_uniform("any backlash", 0.0003, 0.016))
    sometimes("gear_stiffness", 0.5, draws.log_uniform("any gears", 120, 8000, (1,)))
    sometimes("link_friction", 0.6, draws.log_uniform("any link friction", 0.001, 0.05, (1,)))
    sometimes("d_gain", 0.3, draws.uniform("any D", 0, 48, (1,)))
    sometimes("derivative_s", 0.4, draws.uniform("any clock", 0.016, 0.024, (1,)))
    sometimes("truncation", 0.3, np.zeros(servos.shape))
    sometimes("hysteresis", 0.06, np.zeros(servos.shape))
    sometimes("acceleration", 0.1, draws.log_uniform("any accel", 900, 9000, (1,)))
    servos["max_torque"] = duty_torque(servos["kp"], MAX_DUTY) * draws.uniform(
        "supply", 0.65, 1, (1,)
    )
    vary.keep_integrable(episodes)


def _widen_paths(episodes: Episodes, draws: Draws, roaming: Mask) -> None:
    """Send the `roaming` (n,) episodes over the whole range, from a crawl to `_FASTEST`."""
    draws, time = draws[roaming], episodes.time[roaming]
    if not len(draws):
        return
    tempo = draws.log_uniform("tempo", 0.6, 2, (1,))
    offsets = draw_paths(draws, 1 + draws.turn % 4, time * tempo)
    top_speed = np.abs(np.diff(offsets, axis=1)).max(axis=1) / episodes.dt
    size = draws.log_uniform("size", 0.2, 3, (1,)) * ~draws.chance("resting", 0.2, (JOINTS,))
    size = np.minimum(size, _FASTEST / (top_speed + 1e-9))
    size = np.minimum(size, 1.4 / (np.abs(offsets).max(axis=1) + 1e-9))
    pose = draws.within("anywhere", 0.9) * JOINT_RANGE[:, 1].clip(max=1.9)
    episodes.targets[roaming] = pose[:, None] + size[:, None] * offsets
    # Recorded targets, such as a leader arm's, are themselves rounded.
    episodes.world["action_tick"][roaming] = TICK * draws.chance("rounded", 0.25, ())
