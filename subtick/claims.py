"""The one rule for writing: a command claims its output before the work, and loses no file.

One process at a time holds a claim. Anything in the way stops the command, but for its own earlier
output, which is then kept under another name.
"""

import itertools
import logging
import mmap
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from subtick.errors import InputError
from subtick.files import write_whole

_FOLDER_LOCK = ".subtick.lock"

logger = logging.getLogger(__name__)


@contextmanager
def claim(path: Path, *companions: Path, mark: bytes | None = None) -> Iterator[None]:
    """Hold the file `path`, and the `companions` that are written with it.

    They must be new, unless `path` holds the pattern `mark`, which every earlier output has.
    """
    with _locked(path.parent / f".{path.name}.lock", path):
        if not (mark and _has_content(path) and _holds(path, mark)):
            for each in filter(_has_content, (path, *companions)):
                what = " and is not an earlier output of this command" if mark else ""
                raise InputError(f"{each} exists{what}; move it, or write elsewhere")
        yield


@contextmanager
def claim_folder(folder: Path, is_ours: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Hold a whole folder. It must be new or empty, unless `is_ours` says that work may go on."""
    with _locked(folder / _FOLDER_LOCK, folder):
        if contents(folder) and not is_ours():
            raise InputError(f"{folder} is not empty; choose another --out")
        yield


def contents(folder: Path) -> list[Path]:
    """What lies in a claimed folder."""
    return [path for path in folder.iterdir() if path.name != _FOLDER_LOCK]


def write_keeping(files: Mapping[Path, bytes | str | None]) -> list[Path]:
    """Write claimed files, and return their paths. `arm.toml` is kept as `arm.earlier-1.toml`.

    None stands for a file that this output lacks, and that an earlier one may have had.
    """
    new = {p: each.encode() if isinstance(each, str) else each for p, each in files.items() if each}
    old = list(filter(_has_content, files))
    if any(path.read_bytes() != new.get(path) for path in old):
        n = next(n for n in itertools.count(1) if not any(_earlier(p, n).exists() for p in files))
        for path in old:
            write_whole(_earlier(path, n), path.read_bytes())
        logger.warning("Kept the earlier %s as %s", old[0].name, _earlier(old[0], n))
    for path, content in new.items():
        write_whole(path, content)
    for path in set(old) - set(new):
        path.unlink()
    return list(new)


@contextmanager
def _locked(lock_file: Path, output: Path) -> Iterator[None]:
    """The system ends the lock with the process, however that ends. A thread may nest its own."""
    made = [folder for folder in lock_file.parents if not folder.exists()]
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file.resolve(), blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"another subtick is writing {output}; wait for it, or choose another --out"
        ) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output)) from error
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows refuses, and there filelock removes it
                lock_file.unlink()
        lock.release()
        with suppress(OSError):  # those that nothing was written to
            for folder in made:
                folder.rmdir()


def _has_content(path: Path) -> bool:
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def _holds(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return re.search(mark, content) is not None


def _earlier(path: Path, n: int) -> Path:
    return path.with_stem(f"{path.stem}.earlier-{n}")
