"""Reading the files that users edit, and writing files so that a crash loses nothing."""

import os
import tomllib
from pathlib import Path
from typing import Any

from subtick.errors import InputError, require_within

MAX_TOML_BYTES = 1_000_000


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace `path` in one move: a kill or a full disk leaves the old file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read_toml(path: Path) -> dict[str, Any]:
    check_size(path, MAX_TOML_BYTES)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML saved as UTF-8: {error}") from error


def lower_keys(table: Any, source: object) -> Any:
    if not isinstance(table, dict):
        return table
    lowered = {key.lower(): lower_keys(value, source) for key, value in table.items()}
    if len(lowered) < len(table):
        raise InputError(f"{source} gives a key twice, in different letter case: {list(table)}")
    return lowered


def check_version(source: object, found: object, newest: int) -> None:
    """Refuse a file whose format version this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{source} has no valid format version; expected version = {newest}")
    if found > newest:
        raise InputError(
            f"{source} has format version {found}, and this subtick reads up to {newest}; "
            "upgrade subtick"
        )


def check_size(path: Path, most_bytes: int) -> None:
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    require_within(f"{path}: the size in bytes", path.stat().st_size, 1, most_bytes)


def inert(cell: Any) -> Any:
    """A CSV cell that no spreadsheet will run: what looks like a formula gets an apostrophe."""
    formula = isinstance(cell, str) and (
        cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in tuple("\t\r")
    )
    return f"'{cell}" if formula else cell
