"""The effects that make tracking hard, each with the way to take it out of some episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from subtick.arm.parameters import PARAMETERS
from subtick.envs.episodes import Episodes


@dataclass(frozen=True)
class Effect:
    meaning: str
    servos: Mapping[str, float] = field(default_factory=dict)  # values that the controller is told
    world: tuple[str, ...] = ()  # fields that become zero
    episodes: tuple[str, ...] = ()  # fields that become None
    as_told: tuple[str, ...] = ()  # parameters that take the values that the controller is told

    def is_in(self, episodes: Episodes) -> bool:
        servos, nominal = episodes.servos, episodes.nominal
        return (
            any((servos[name] != value).any() for name, value in self.servos.items())
            or any(episodes.world[name].any() for name in self.world)
            or any(getattr(episodes, name) is not None for name in self.episodes)
            or any((servos[name] != nominal[name]).any() for name in self.as_told)
        )

    def remove(self, episodes: Episodes) -> None:
        for name, value in self.servos.items():
            episodes.servos[name] = episodes.nominal[name] = value
        for name in self.world:
            episodes.world[name] = 0
        for name in self.episodes:
            setattr(episodes, name, None)
        for name in self.as_told:
            episodes.servos[name] = episodes.nominal[name]


def _off(*names: str) -> dict[str, float]:
    return dict.fromkeys(names, 0.0)


_RIPPLE = _off("gear_pitch", "roughness", "cogging")
_FAULTS = _off("noise", "delay", "eccentricity", "play")
_PUSHES, _UNEVEN = ("push", "press_stiffness"), ("lateness", "late_steps", "missed_steps")
EFFECTS = {
    "spread": Effect(
        "the arm's constants differ from those that the controller is told",
        as_told=tuple(name for name in PARAMETERS if name not in _RIPPLE | _FAULTS),
    ),
    "payload": Effect("the gripper carries a load", world=("payload",)),
    "pushes": Effect(
        "a hand, a push or your own disturbance acts on the arm",
        world=_PUSHES,
        episodes=("disturbance",),
    ),
    "gear ripple": Effect("friction and torque vary along the gears", _RIPPLE),
    "any surprise": Effect(
        "all four above, with uneven steps and the sensor's faults",
        world=("payload", *_PUSHES, *_UNEVEN, "dropped_reads"),
        episodes=("disturbance", "sensor"),
        as_told=tuple(PARAMETERS),
    ),
    "stiction": Effect("friction is higher at rest", _off("stiction")),
    "backlash": Effect("the gears have a gap", _off("backlash")),
    "dead band": Effect("the drive ignores a small error", _off("band", "dead_zone")),
    "goal profile": Effect("the setpoint's acceleration is limited", _off("acceleration")),
    "dead time": Effect("a goal takes time to act", _off("dead_time")),
    "uneven steps": Effect("goals come early, late or not at all", world=_UNEVEN),
    "rounded readings": Effect("a reading has fewer than 16 bits", {"bits": 16.0}),
    "all ticks": Effect(
        "rounded readings, and the servo's own loop in whole ticks",
        {"bits": 16.0, "firmware_tick": 1e-6} | _off("truncation", "hysteresis"),
    ),
    "sensor faults": Effect(
        "readings are noisy, old, bent or repeated, or come from your own sensor",
        _FAULTS,
        world=("dropped_reads",),
        episodes=("sensor",),
    ),
    "rough actions": Effect(
        "the actions are noisy, rounded or sent in chunks",
        world=("action_noise", "action_tick", "chunk_s", "chunk_lag", "chunk_spread"),
    ),
    "short preview": Effect("the target is not known far ahead", episodes=("preview_s",)),
}
