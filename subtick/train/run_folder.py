"""The folder of a training run: what it was told, what it ran on, and where it stands."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import tomlkit

from subtick.arm.constants import load_constants
from subtick.arm.parameters import JointConstants
from subtick.claims import claim_folder, contents
from subtick.errors import InputError
from subtick.files import write_whole
from subtick.learned.checkpoint import FILE_NAME
from subtick.train.config import Config

FORMAT_VERSION = 3
_LIBRARIES = ("subtick", "torch", "numpy", "numba", "mujoco", "stable-baselines3")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.record = path / "run.json"
        self.best = path / FILE_NAME
        self.latest = path / "resume.safetensors"

    @contextmanager
    def claim(self, config: Config, resume: bool) -> Iterator[None]:
        """Hold the folder, which may hold nothing but the run to be resumed."""
        with claim_folder(self.path, lambda: self._may_continue(config, resume)):
            if resume and not contents(self.path):
                raise InputError(f"there is no run to resume in {self.path}; leave out --resume")
            yield

    def _may_continue(self, config: Config, resume: bool) -> bool:
        if not (record := self._own_record()):
            return False
        if all(map(self._is_scrap, contents(self.path))):
            return True  # a run that failed before its first checkpoint, and has nothing to lose
        if not resume:
            raise InputError(
                f"{self.path} is not empty; choose another --out, or continue its run with --resume"
            )
        before, now = Config.load(self.config).model_dump(), config.model_dump()
        if changed := [name for name in now if name != "updates" and now[name] != before[name]]:
            raise InputError(
                f"the run in {self.path} cannot be resumed with another {', '.join(changed)}; "
                "only --updates may change"
            )
        stored = {
            name: [JointConstants(**joint).model_dump() for joint in joints]
            for name, joints in record["constants"].items()
        }
        if stored != _values(config):
            raise InputError(f"a constants file has changed since the run in {self.path} began")
        return True

    def _own_record(self) -> dict[str, Any] | None:
        """The folder's `run.json`, if `begin` wrote it."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self.record.read_bytes())
            if "subtick" in record["versions"] and self.config.exists():
                return dict(record)
        return None

    def _is_scrap(self, file: Path) -> bool:
        return file in (self.config, self.record) or file.name.startswith("events.out.tfevents.")

    def begin(self, config: Config) -> dict[str, Any]:
        """Write the config and the record of the run; returns the record, for its checkpoints."""
        record = {
            "version": FORMAT_VERSION,
            "config": config.model_dump(mode="json"),
            "constants": _values(config),
            "versions": {"python": platform.python_version(), **dict(map(_installed, _LIBRARIES))},
        }
        write_whole(self.config, tomlkit.dumps(config.model_dump(mode="json", exclude_none=True)))
        write_whole(self.record, json.dumps(record, indent=2))
        return record


def _values(config: Config) -> dict[str, list[dict[str, Any]]]:
    """The constants behind each name or file in `config`."""
    sources = filter(None, [config.constants, *(log.constants for log in config.logs)])
    return {each: [joint.model_dump() for joint in load_constants(each)] for each in sources}


def _installed(library: str) -> tuple[str, str]:
    try:
        return library, version(library)
    except PackageNotFoundError:
        return library, "not installed"
