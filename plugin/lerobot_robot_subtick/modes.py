"""Datasets say how the arm followed their actions, and the arm that uses them does likewise."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from lerobot.utils.constants import HF_LEROBOT_HOME

from lerobot_robot_subtick.callers import callers
from lerobot_robot_subtick.config import RobotFlags

_MARK = "+subtick_"


def robot_type(plain: str, follow: str) -> str:
    """For a dataset's metadata, where `lerobot-record --resume` compares it."""
    return f"{plain}{_MARK}{follow}"


def check_mode(ours: str, flags: RobotFlags) -> None:
    """Stop if the running command's dataset, or its policy's, was recorded in another mode."""
    for _, variables in callers():
        command, dataset = variables.get("cfg"), variables.get("dataset")
        if getattr(command, "robot", None) is not flags:
            continue
        if dataset is not None and getattr(command, "resume", False):
            _check_resumed(dataset.meta.robot_type, ours)
        elif dataset is not None:
            _check_used("this dataset", dataset.meta.robot_type, flags)
        policy = getattr(getattr(command, "policy", None), "pretrained_path", None)
        if policy and dataset is None and (info := _training_data(str(policy))):
            _check_used("this policy's training data", info.get("robot_type"), flags)


def _follow(theirs: str | None) -> str:
    """A plain arm moves as `demonstration` does."""
    return (theirs or "").partition(_MARK)[2] or "demonstration"


def _check_resumed(theirs: str | None, ours: str) -> None:
    if theirs != ours:
        same = f"--robot.follow={_follow(theirs)}" if _MARK in str(theirs) else "the plain robot"
        raise ValueError(
            f"this dataset was recorded by a {theirs}, and episodes of a {ours} would not match "
            f"it; resume with {same}, or start another dataset"
        )


def _check_used(what: str, theirs: str | None, flags: RobotFlags) -> None:
    if _follow(theirs) != flags.follow and not flags.allow_other_mode:
        raise ValueError(
            f"{what} was recorded by a {theirs}, so with follow={flags.follow} the arm would move "
            f"otherwise than it did then; give --robot.follow={_follow(theirs)}, or "
            "--robot.allow_other_mode=true if you mean it"
        )


def _training_data(policy: str) -> dict[str, Any] | None:
    """The metadata of the dataset that a policy was trained on, if it is on this computer."""
    name = "train_config.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        file = Path(policy, name) if Path(policy).is_dir() else Path(hf_hub_download(policy, name))
        dataset = json.loads(file.read_bytes())["dataset"]
        for folder in filter(None, [dataset.get("root"), HF_LEROBOT_HOME / dataset["repo_id"]]):
            if (info := Path(folder, "meta", "info.json")).is_file():
                return json.loads(info.read_bytes())
    return None
