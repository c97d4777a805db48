"""One run of a sweep, packed so that it needs no disk in common with its caller."""

import contextlib
import hashlib
import modulefinder
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomlkit

from subtick.arm.constants import BUILT_IN
from subtick.errors import InputError, require_within
from subtick.logs.lerobot import dataset_root
from subtick.plugins import import_class, is_class_name
from subtick.train.config import Config

Files = dict[str, bytes]  # by relative path

FORMAT_VERSION = 1
MAX_INPUT_BYTES = 1_000_000_000
_CONFIG, _OUT = ".sweep-config.toml", ".sweep-run"
_UNREAD = {".mp4", ".png", ".jpg"}  # a dataset's cameras


@dataclass(frozen=True)
class Outcome:
    files: Files  # of the run's folder
    failure: str = ""  # what training printed, if it did not finish


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]  # whose paths are keys of `files`
    files: Files

    @classmethod
    def pack(cls, config: Config) -> "Job":
        """Gather what `config` names: constants, first weights, logs and the user's code."""
        values = config.model_dump(mode="json", exclude_none=True)
        paths: list[Path] = []

        def bring(name: str) -> str:
            paths.extend(_files_of(Path(name)))
            return _place(Path(name))

        for table in (values, *values["logs"]):
            if "constants" in table and table["constants"] not in BUILT_IN:
                table["constants"] = bring(table["constants"])
        for source in values["logs"]:
            source["paths"] = list(map(bring, source["paths"]))
            if "calibration" in source:
                source["calibration"] = bring(source["calibration"])
        named_class, at, place = values.get("start_from", "").rpartition("@")
        if place and Path(place).exists():
            values["start_from"] = named_class + at + bring(place)
        if is_class_name(config.network):
            paths += _own_modules(config.network)
        size = sum(path.stat().st_size for path in set(paths))
        require_within("the size in bytes of the files that a run reads", size, 0, MAX_INPUT_BYTES)
        return cls(values, {_place(path): path.read_bytes() for path in paths})

    def with_seed(self, seed: int) -> "Job":
        return replace(self, config=self.config | {"seed": seed})

    def identity(self) -> dict[str, Any]:
        """Equal for two jobs if one's result may stand for the other's."""
        digests = {name: hashlib.sha256(file).hexdigest() for name, file in self.files.items()}
        return {"version": FORMAT_VERSION, "config": self.config, "files": digests}


def execute(job: Job) -> Outcome:
    """Run `subtick train` in a process and a folder of its own, so that a crash stays there."""
    with tempfile.TemporaryDirectory(prefix="subtick-") as scratch:
        unpack(job.files | {_CONFIG: tomlkit.dumps(job.config).encode()}, Path(scratch))
        done = subprocess.run(
            [sys.executable, "-m", "subtick", "train", "--config", _CONFIG, "--out", _OUT],
            cwd=scratch,
            capture_output=True,
            text=True,
        )
        files = {path.name: path.read_bytes() for path in Path(scratch, _OUT).glob("*")}
    if done.returncode == 0:
        return Outcome(files)
    said = done.stderr.replace(f"{_OUT}/", "").strip()
    explained = said and done.returncode in (1, 2)  # a kill or a crash leaves no last words
    return Outcome(files, said if explained else f"{said}\nexit status {done.returncode}")


def unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _place(path: Path) -> str:
    """Where `path` lies in a job: as it does in the working folder, or else under `outside`."""
    path, here = Path(os.path.abspath(path)), Path.cwd()  # noqa: PTH100  resolve() follows links
    if path.is_relative_to(here):
        return path.relative_to(here).as_posix()
    return Path("outside", *path.parts[1:]).as_posix()


def _files_of(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist; a config's paths start from the working folder")
    files = [file for file in [path, *path.rglob("*")] if file.is_file()]
    yield from (file for file in files if file.suffix.lower() not in _UNREAD)
    for root in {dataset_root(file.absolute()) for file in files}:
        if root:
            yield from (file for file in (root / "meta").rglob("*") if file.is_file())


def _own_modules(class_name: str) -> list[Path]:
    """The source files that importing the class loads from the working folder."""
    finder = modulefinder.ModuleFinder([str(Path.cwd())], excludes=["subtick"])
    import_class(class_name)
    with contextlib.suppress(ImportError):  # it is installed, and must be so where it runs
        finder.import_hook(class_name.partition(":")[0])
    files = (vars(module)["__file__"] for module in finder.modules.values())
    return [Path(file) for file in files if file]
