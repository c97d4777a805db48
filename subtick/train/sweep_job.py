"""One run of a sweep: the files that it reads, and the process that trains it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from subtick.arm.constants import BUILT_IN
from subtick.envs.suites import SUITES, get_suite
from subtick.errors import InputError, require_within
from subtick.logs.lerobot import dataset_root
from subtick.logs.sources import walk
from subtick.plugins import import_function, is_class_name
from subtick.train.config import Config
from subtick.train.loop import train
from subtick.train.trainer import Progress

Files = dict[str, bytes]  # by their places
Digests = dict[str, str]  # SHA-256, by the files' places

MAX_INPUT_BYTES = 500_000_000
_UNREAD = {".mp4", ".png", ".jpg"}  # a dataset's cameras
_OUTSIDE = "outside"


@dataclass(frozen=True)
class Outcome:
    files: Files  # of the run's folder
    failure: str = ""  # what training printed, if it did not finish
    code: Digests = field(default_factory=dict)  # of the user's modules that it imported


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]  # whose paths are keys of `files`
    files: dict[str, Path]  # where each is here

    @classmethod
    def gather(cls, config: Config) -> "Job":
        """Find the files that `config` names: constants, suites, first weights and logs."""
        values = config.model_dump(mode="json", exclude_none=True)
        paths: list[Path] = []

        def bring(name: str) -> str:
            paths.extend(_files_of(Path(name)))
            return _place(Path(name))

        suite_tables = (suite for suite in values["suites"] if isinstance(suite, dict))
        for table in (values, *values["logs"], *suite_tables):
            if "constants" in table and table["constants"] not in BUILT_IN:
                table["constants"] = bring(table["constants"])
        for source in values["logs"]:
            source["paths"] = list(map(bring, source["paths"]))
            if "calibration" in source:
                source["calibration"] = bring(source["calibration"])
        for n, name in enumerate(config.suites):
            suite = get_suite(name)
            if isinstance(name, str) and name not in SUITES:
                values["suites"][n] = bring(name)
                if suite.constants not in BUILT_IN:
                    bring(str(suite.constants))
        named_class, at, place = values.get("start_from", "").rpartition("@")
        if place and Path(place).exists():
            values["start_from"] = named_class + at + bring(place)
        for name in filter(is_class_name, (config.network, config.loss or "")):
            import_function(name)
        size = sum(path.stat().st_size for path in set(paths))
        require_within("the size in bytes of the files that a run reads", size, 0, MAX_INPUT_BYTES)
        return cls(values, {_place(path): path for path in paths})

    def contents(self) -> Files:
        """What a cluster must be sent besides the code in the working folder."""
        far = (self.files[name] for name in self.config["suites"] if str(name).startswith(_OUTSIDE))
        code = {_place(file): file for suite in far for file in suite.parent.glob("*.py")}
        return {place: path.read_bytes() for place, path in (self.files | code).items()}


def digests(places: Iterable[str]) -> Digests:
    """Of those files that exist."""
    paths = {
        place: Path(place if Path(place).exists() else place.removeprefix(_OUTSIDE))
        for place in places
    }
    return {
        place: hashlib.sha256(path.read_bytes()).hexdigest()
        for place, path in paths.items()
        if path.is_file()
    }


def imported_code(config: Config) -> list[str]:
    """The places of the modules that this process has from the working folder, or a suite's."""
    folders = {Path(), *(Path(name).parent for name in config.suites if isinstance(name, str))}
    return [
        _place(Path(file))
        for name, module in list(sys.modules.items())
        if (file := getattr(module, "__dict__", {}).get("__file__"))
        and name.partition(".")[0] != "subtick"
        and any(
            folder.absolute().joinpath(*name.split("."))
            in (Path(file).with_suffix(""), Path(file).parent)
            for folder in folders
        )
    ]


@contextmanager
def lifeline() -> Iterator[int]:
    """A pipe that closes when the block or this process ends, even by a kill."""
    theirs, ours = os.pipe()
    try:
        yield theirs
    finally:
        os.close(ours)
        os.close(theirs)


def execute(config: dict[str, Any], line: int, folder: str = ".") -> Outcome:
    """Train in a process of its own, so that a crash stays there. It ends with the lifeline."""
    with tempfile.TemporaryDirectory(prefix="subtick-") as scratch:
        command = [sys.executable, "-m", __name__, json.dumps(config), scratch]
        done = subprocess.run(command, stdin=line, cwd=folder, capture_output=True, text=True)
        out = Path(scratch, "run")
        files = {path.name: path.read_bytes() for path in out.glob("[!.]*")}
        if done.returncode == 0:
            return Outcome(files, code=json.loads(Path(scratch, "code.json").read_bytes()))
    said = done.stderr.replace(f"{out}{os.sep}", "").strip()
    explained = said and done.returncode == 1  # a kill or a crash leaves no last words
    return Outcome(files, said if explained else f"{said}\nexit status {done.returncode}")


def execute_on_ray(config: dict[str, Any], files: Files) -> Outcome:
    """Ray has put the user's code into the working folder, which a node's tasks share."""
    with tempfile.TemporaryDirectory(prefix="subtick-") as folder, lifeline() as line:
        shutil.copytree(".", folder, dirs_exist_ok=True)
        unpack(files, Path(folder))
        return execute(config, line, folder)


def unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _place(path: Path) -> str:
    """Where `path` lies in a job: as it does in the working folder, or else under `outside`."""
    path, here = Path(os.path.abspath(path)), Path.cwd()  # noqa: PTH100  resolve() follows links
    if path.is_relative_to(here):
        return path.relative_to(here).as_posix()
    return Path(_OUTSIDE, *path.parts[1:]).as_posix()


def _files_of(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist; a config's paths start from the working folder")
    files = list(walk(path)) if path.is_dir() else [path]
    yield from (file for file in files if file.suffix.lower() not in _UNREAD)
    for root in {dataset_root(file.absolute()) for file in files}:
        if root:
            yield from walk(root / "meta")


def _train_here(config: Config, scratch: Path) -> None:
    def end_with_the_lifeline() -> None:
        os.read(sys.stdin.fileno(), 1)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    def note_code(_: Progress) -> None:
        """After the first update, when all of it is imported and none yet edited."""
        if not (note := scratch / "code.json").exists():
            note.write_text(json.dumps(digests(imported_code(config))))

    threading.Thread(target=end_with_the_lifeline, daemon=True).start()
    try:
        train(config, scratch / "run", show=note_code)
    except (InputError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _train_here(Config.model_validate_json(sys.argv[1]), Path(sys.argv[2]))
