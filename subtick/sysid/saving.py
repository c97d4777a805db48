"""Writing a fit's two files, without losing anything that is in their place."""

import hashlib
import itertools
import re
from pathlib import Path

import tomlkit

from subtick.arm.constants import FORMAT_VERSION
from subtick.arm.parameters import PARAMETERS
from subtick.arm.units import JOINT_NAMES, MRAD
from subtick.errors import InputError
from subtick.files import MAX_TOML_BYTES, write_whole
from subtick.sysid.fitting import Fit
from subtick.sysid.report import idle_remark, plot, summary

_TITLE = "Servo constants of one SO-101, written by `subtick fit`."
_SEAL = "# Checksum of all below, by which `subtick fit` spares your edits: "
_SOFTWARE = "subtick fit"


def check_destination(path: Path) -> None:
    """Refuse, before the work, to write over anything but an earlier fit as it was written."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: constants are written as TOML; give a name that ends in .toml")
    text = _head(path, MAX_TOML_BYTES).decode(errors="replace").replace("\r\n", "\n")
    if text and _TITLE not in text[:200]:
        raise InputError(f"{path} exists and is not an earlier fit; choose another --out")
    if (seal := re.search(rf"{_SEAL}(\w+)\n", text)) and seal[1] != _checksum(text[seal.end() :]):
        raise InputError(f"{path} has been edited since it was fitted; choose another --out")
    unmarked_plot_is_ours = text and not seal  # version 1 had neither mark
    for picture in _plot_path(path, False), *[_plot_path(path, True)] * (not unmarked_plot_is_ours):
        if (head := _head(picture, 256)) and _SOFTWARE.encode() not in head:
            raise InputError(f"{picture} exists and is not a fit's plot; choose another --out")


def save(fit: Fit, path: Path, usable: bool) -> list[str]:
    """Write the plot, and the constants if they are `usable`; returns what to tell the user."""
    picture, text, news = _plot_path(path, usable), as_toml(fit), []
    if usable and _head(path, MAX_TOML_BYTES) not in (b"", text.encode()):
        names = (path.with_suffix(f".earlier-{n}.toml") for n in itertools.count(1))
        kept = next(
            name for name in names if not (name.exists() or _plot_path(name, True).exists())
        )
        for old, new in (path, kept), (picture, _plot_path(kept, True)):
            if old.exists():
                write_whole(new, old.read_bytes())
        news.append(f"Kept the earlier fit as {kept}")
    if usable:
        write_whole(path, text)
    write_whole(picture, plot(fit).as_bytes(metadata={"Software": _SOFTWARE}))
    return [
        *news,
        f"Wrote {path} and {picture}" if usable else f"Wrote {picture}, and no constants",
    ]


def as_toml(fit: Fit) -> str:
    document = tomlkit.document()
    for line in summary(fit):
        document.add(tomlkit.comment(line))
    document.add("version", tomlkit.item(FORMAT_VERSION))
    for j, joint in enumerate(fit.constants):
        table = tomlkit.table()
        sag, error = fit.sag[j] / MRAD, fit.held_out_rms[j] / MRAD
        derived = f"Sag up to {sag:.0f} mrad, held-out error {error:.1f} mrad."
        table.add(tomlkit.comment(idle_remark(fit, j) if j in fit.idle else derived))
        for name, value in joint.model_dump(exclude_defaults=True).items():
            open_ = "NOT DETERMINED by this log" * (name in fit.undetermined[j])
            parts = PARAMETERS[name].title, PARAMETERS[name].description, open_
            table.add(name, tomlkit.item(value).comment("; ".join(filter(None, parts))))
        document.add(JOINT_NAMES[j], table)
    body = tomlkit.dumps(document)
    return f"# {_TITLE}\n{_SEAL}{_checksum(body)}\n{body}"


def _plot_path(path: Path, usable: bool) -> Path:
    return path.with_suffix(".fit.png" if usable else ".unusable.png")


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _head(path: Path, size: int) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return file.read(size)
