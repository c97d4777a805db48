"""LeRobot datasets v2.0, v2.1 and v3.0, read without LeRobot.

The versions differ in how episodes are spread over files. Every row names its own episode and
frame, so the episode metadata, which is stale in some converted datasets, is never opened.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field, ValidationError

from subtick.arm.units import JOINT_NAMES
from subtick.arrays import Floats
from subtick.errors import InputError, explain, require_within
from subtick.logs.calibration import read_json_object
from subtick.logs.table import MAX_ROWS, Table, joint_columns, plain_name, read_parquet

INFO = Path("meta", "info.json")
_VERSIONS = ("v2.", "v3.")
_BRIDGED = "+subtick_"  # in `robot_type`, before the plug-in's mode
_VECTORS = ("action", "observation.state")
_COUNTERS = ("episode_index", "frame_index")


class _Feature(BaseModel):
    names: list[str] | dict[str, list[str]]


class _Features(BaseModel):
    action: _Feature
    state: _Feature = Field(alias="observation.state")


class _Info(BaseModel):
    fps: float = Field(gt=0, allow_inf_nan=False)
    total_frames: int = 0
    robot_type: str | None = None
    features: _Features


def dataset_root(file: Path) -> Path | None:
    """The dataset that `file` lies in, if any."""
    return next((folder for folder in file.parents[:4] if (folder / INFO).is_file()), None)


def read_dataset(root: Path, files: list[Path], side: str | None) -> Table:
    """The rows of these data files of the dataset at `root`."""
    info = _read_info(root)
    features = info.features.action, info.features.state
    names = [_motor_names(feature, root) for feature in features]
    joints = [joint_columns(each, "", side, root) for each in names]
    parts, rows = [], 0
    for file in files:
        table = read_parquet(file, lambda found: [n for n in found if n in _VECTORS + _COUNTERS])
        rows += len(table)
        require_within(f"{root}: the number of rows", rows, 0, MAX_ROWS)
        counters = [_values(table, name, 1, file) for name in _COUNTERS]
        vectors = [_values(table, _VECTORS[k], len(names[k]), file)[:, joints[k]] for k in (0, 1)]
        parts.append((*counters, *vectors))
    episode, frame, goal, reading = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((frame[:, 0], episode[:, 0]))
    missing = f"{root}: read {rows:,} of the {info.total_frames:,} frames that {INFO} lists"
    return Table(
        root,
        time=frame[order, 0] / info.fps,
        goal=goal[order],
        reading=reading[order],
        episode=episode[order, 0],
        from_lerobot=True,
        bridged=_BRIDGED in (info.robot_type or ""),
        notes=[missing] if rows < info.total_frames else [],
    )


def _read_info(root: Path) -> _Info:
    content = read_json_object(root / INFO)
    version = str(content.get("codebase_version"))
    if not version.startswith(_VERSIONS):
        raise InputError(
            f"{root} is a LeRobot dataset of version {version}, and this subtick reads v2.0, v2.1 "
            "and v3.0; convert an older one with LeRobot, or upgrade subtick for a newer one"
        )
    try:
        return _Info.model_validate(content)
    except ValidationError as error:
        raise explain(root / INFO, error) from error


def _motor_names(feature: _Feature, root: Path) -> list[str]:
    groups = feature.names.values() if isinstance(feature.names, dict) else [feature.names]
    names = [plain_name(name).removesuffix("_pos") for group in groups for name in group]
    if not any(name.endswith(JOINT_NAMES[0]) for name in names):
        raise InputError(
            f"{root} records {', '.join(names[:8])}, not the joints of an SO-100 or SO-101; if "
            f"they are, name them {', '.join(JOINT_NAMES)} in {INFO}"
        )
    return names


def _values(table: pa.Table, name: str, width: int, file: Path) -> Floats:
    """A column as an array (n, width), with NaN for whatever is not finite."""
    try:
        flat = table[name] if width == 1 else pc.list_flatten(table[name])
        values = flat.to_numpy().astype(float).reshape(len(table), width)
    except (KeyError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"{file} has no column {name} of {width} numbers a row, as {INFO} says; "
            "download the dataset again"
        ) from error
    return np.where(np.isfinite(values), values, np.nan)
