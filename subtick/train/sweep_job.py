"""One run of a sweep: the files that it reads, and the process that trains it."""

import contextlib
import hashlib
import modulefinder
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from subtick.arm.constants import BUILT_IN
from subtick.envs.suites import SUITES, get_suite
from subtick.errors import InputError, require_within
from subtick.logs.lerobot import dataset_root
from subtick.logs.sources import walk
from subtick.plugins import import_function, is_class_name
from subtick.train.config import Config

Files = dict[str, bytes]  # by relative path

MAX_INPUT_BYTES = 500_000_000  # as much as Ray ships
_UNREAD = {".mp4", ".png", ".jpg"}  # a dataset's cameras


@dataclass(frozen=True)
class Outcome:
    files: Files  # of the run's folder
    failure: str = ""  # what training printed, if it did not finish


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]  # whose paths are keys of `files`
    files: dict[str, Path]  # where each is here

    @classmethod
    def gather(cls, config: Config) -> "Job":
        """Find what `config` names: constants, suites, first weights, logs and the user's code."""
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
        for n, name in enumerate(config.suites):
            if name not in SUITES:
                suite, values["suites"][n] = get_suite(name), bring(name)
                if suite.constants not in BUILT_IN:
                    bring(str(suite.constants))
                for code in filter(callable, (suite.path, suite.disturbance)):
                    paths += _own_modules(code.__module__, Path(name).parent)
        named_class, at, place = values.get("start_from", "").rpartition("@")
        if place and Path(place).exists():
            values["start_from"] = named_class + at + bring(place)
        for name in filter(is_class_name, (config.network, config.loss or "")):
            import_function(name)
            paths += _own_modules(name.partition(":")[0], Path())
        size = sum(path.stat().st_size for path in set(paths))
        require_within("the size in bytes of the files that a run reads", size, 0, MAX_INPUT_BYTES)
        return cls(values, {_place(path): path for path in paths})

    def digests(self) -> dict[str, str]:
        return {
            name: hashlib.sha256(at.read_bytes()).hexdigest() for name, at in self.files.items()
        }


@contextlib.contextmanager
def staged(jobs: Iterable[Job]) -> Iterator[str]:
    """A working folder with a copy of all that the `jobs` read, safe from later edits."""
    with tempfile.TemporaryDirectory(prefix="subtick-") as folder:
        for name, path in {name: at for job in jobs for name, at in job.files.items()}.items():
            unpack({name: path.read_bytes()}, Path(folder))
        yield folder


def execute(config: dict[str, Any], folder: str = ".") -> Outcome:
    """Run `subtick train` from `folder` in a process of its own, so that a crash stays there."""
    with tempfile.TemporaryDirectory(prefix="subtick-") as scratch:
        file, out = Path(scratch, "config.toml"), Path(scratch, "run")
        file.write_text(tomlkit.dumps(config), encoding="utf-8")
        command = [sys.executable, "-m", "subtick", "train", f"--config={file}", f"--out={out}"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        files = {path.name: path.read_bytes() for path in out.glob("*")}
    if done.returncode == 0:
        return Outcome(files)
    said = done.stderr.replace(f"{out}{os.sep}", "").strip()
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
    files = list(walk(path)) if path.is_dir() else [path]
    yield from (file for file in files if file.suffix.lower() not in _UNREAD)
    for root in {dataset_root(file.absolute()) for file in files}:
        if root:
            yield from walk(root / "meta")


def _own_modules(module: str, folder: Path) -> list[Path]:
    """The source files that importing `module` loads from `folder`."""
    finder = modulefinder.ModuleFinder([str(folder.absolute())], excludes=["subtick"])
    with contextlib.suppress(ImportError):  # it is installed, and must be so where it runs
        finder.import_hook(module)
    files = (vars(module)["__file__"] for module in finder.modules.values())
    return [Path(file) for file in files if file]
