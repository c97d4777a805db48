"""The flags of LeRobot's commands for simulated arms."""

import importlib.util

HAS_ROLLOUTS = importlib.util.find_spec("lerobot.rollout") is not None
FAULTS = {"blind", "failed", "voltage", "heat", "overload"}
QUIET = "--play_sounds=false"
HOLDING = [1] * 5 + [0]  # each servo's torque after a command


def arms(role, kind, servos, calibrations):
    """`role` is robot or teleop, and `servos` one arm's or a pair."""
    folder = (
        calibrations if role == "robot" else calibrations.parents[1] / "teleoperators/so_leader"
    )
    flags = [f"--{role}.type={kind}", f"--{role}.id=mine", f"--{role}.calibration_dir={folder}"]
    if isinstance(servos, tuple):
        sides = zip(("left", "right"), servos, strict=True)
        return flags + [f"--{role}.{side}_arm_config.port={each.port}" for side, each in sides]
    return [*flags, f"--{role}.port={servos.port}", f"--{role}.use_degrees=true"]


def camera(owner="robot", more=""):
    return f"--{owner}.cameras={{top: {{type: grey, width: 64, height: 48, fps: 30{more}}}}}"


def recording(root, seconds, name="wave", video=False):
    options = {"repo_id": f"me/{name}", "root": root, "single_task": "wave", "num_episodes": 1}
    options |= {"episode_time_s": seconds, "push_to_hub": "false", "video": str(video).lower()}
    return [QUIET, *(f"--dataset.{name}={value}" for name, value in options.items())]


def replaying(root):
    return [QUIET, "--dataset.repo_id=me/wave", f"--dataset.root={root}", "--dataset.episode=0"]
