"""Writing a fit's two files: the constants and a plot."""

from contextlib import AbstractContextManager
from pathlib import Path

import tomlkit

from subtick.arm.constants import FORMAT_VERSION
from subtick.arm.parameters import PARAMETERS
from subtick.arm.units import JOINT_NAMES, MRAD
from subtick.claims import claim, write_keeping
from subtick.errors import InputError
from subtick.sysid.fitting import Fit
from subtick.sysid.report import idle_remark, plot, summary

_TITLE = "Servo constants of one SO-101, written by `subtick fit`."


def claim_fit(path: Path) -> AbstractContextManager[None]:
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: constants are written as TOML; give a name that ends in .toml")
    return claim(path, mark=_TITLE.encode())


def save(fit: Fit, path: Path, usable: bool) -> str:
    """Write the plot, and the constants if they are `usable`; returns what to tell the user."""
    picture = path.with_suffix(".fit.png" if usable else ".unusable.png")
    files: dict[Path, bytes | str] = {path: as_toml(fit)} if usable else {}
    with claim_fit(path):
        write_keeping(files | {picture: plot(fit).as_bytes()})
    return f"Wrote {path} and {picture}" if usable else f"Wrote {picture}, and no constants"


def as_toml(fit: Fit) -> str:
    document = tomlkit.document()
    for line in _TITLE, *summary(fit):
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
    return tomlkit.dumps(document)
