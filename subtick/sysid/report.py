"""What a fit shows: the commented constants file, a table for the terminal, and a plot."""

import io
from pathlib import Path

import numpy as np
import tomlkit
from matplotlib.figure import Figure
from rich import box
from rich.table import Table

from subtick.arm.constants import FORMAT_VERSION, JointConstants
from subtick.arm.units import JOINT_NAMES, JOINTS, MRAD
from subtick.errors import InputError
from subtick.files import write_whole
from subtick.rms import rms
from subtick.sysid.fitting import DEFAULT, Fit
from subtick.sysid.free_run import command_rms
from subtick.sysid.stretches import duration, thin

_TITLE = "Servo constants of one SO-101, written by `subtick fit`."
_POOR = 0.5  # of the error of having no model
_PLOTTED_S = 60.0


def check_destination(path: Path) -> None:
    """Refuse, before the work, to write over anything but an earlier fit."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: constants are written as TOML; give a name that ends in .toml")
    if path.exists() and path.stat().st_size:
        with path.open(encoding="utf-8", errors="replace") as file:
            if _TITLE not in file.read(200):
                raise InputError(f"{path} exists and is not an earlier fit; choose another name")


def save(fit: Fit, path: Path) -> Path:
    """Write the constants to `path` and the plot beside them; returns the plot's path."""
    write_whole(path, as_toml(fit))
    picture = io.BytesIO()
    plot(fit).savefig(picture, format="png", dpi=110)
    write_whole(path.with_suffix(".fit.png"), picture.getvalue())
    return path.with_suffix(".fit.png")


def as_toml(fit: Fit) -> str:
    document = tomlkit.document()
    for line in (_TITLE, *summary(fit)):
        document.add(tomlkit.comment(line))
    document.add("version", tomlkit.item(FORMAT_VERSION))
    for j, joint in enumerate(fit.constants):
        table = tomlkit.table()
        derived = (
            f"Lag {joint.damping / joint.kp * 1e3:.0f} ms, sag up to {fit.sag[j] / MRAD:.0f} mrad, "
            f"held-out error {fit.held_out_rms[j] / MRAD:.1f} mrad."
        )
        table.add(tomlkit.comment(_idle_remark(fit, j) if j in fit.idle else derived))
        for name, value in joint.model_dump(exclude_none=True).items():
            remark = "; NOT DETERMINED by this log" * (name in fit.undetermined[j])
            meaning = JointConstants.model_fields[name].description
            table.add(name, tomlkit.item(value).comment(f"{meaning}{remark}"))
        document.add(JOINT_NAMES[j], table)
    return tomlkit.dumps(document)


def summary(fit: Fit) -> list[str]:
    fitted = fit.fitted_joints
    model = rms(fit.held_out_rms[fitted]) / MRAD
    none = rms(command_rms(each.part for each in fit.held_out)[fitted]) / MRAD
    return [
        f"Fitted on {fit.fitted_s:.0f} s of log; {duration(fit.held_out):.0f} s were held out.",
        f"Held-out free-run RMS: {model:.1f} mrad, against {none:.1f} for goal minus reading.",
    ]


def remarks(fit: Fit) -> list[str]:
    """What the user should know before trusting each joint's constants."""
    lines = []
    poor = fit.held_out_rms > _POOR * command_rms(each.part for each in fit.held_out)
    for j, (name, joint) in enumerate(zip(JOINT_NAMES, fit.constants, strict=True)):
        if j in fit.idle:
            lines.append(f"{name}: {_idle_remark(fit, j)}")
            continue
        if poor[j]:
            lines.append(f"{name}: a large held-out error; see the plot for a contact or a load")
        if fit.undetermined[j]:
            lines.append(f"{name}: not determined by this log: {', '.join(fit.undetermined[j])}")
        stops = (stop for stop in (joint.low_stop, joint.high_stop) if stop is not None)
        lines += [f"{name}: rests on a stop at {stop:.3f} rad" for stop in stops]
    return lines


def as_table(fit: Fit) -> Table:
    table = Table("joint", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    headings = ["dead\ntime\nms", "lag\nms", "band\nmrad", "kp\nN·m/rad", "dry\nN·m", "load\nshare"]
    for heading in (*headings, "sag\nmrad", "held-out\nRMS\nmrad"):
        table.add_column(heading, justify="right")
    for j, joint in enumerate(fit.constants):
        table.add_row(
            JOINT_NAMES[j],
            f"{joint.dead_time * 1e3:.1f}",
            f"{joint.damping / joint.kp * 1e3:.1f}",
            f"{joint.band / MRAD:.1f}",
            f"{joint.kp:.1f}",
            f"{joint.dry:.3f}",
            f"{joint.load_share:.2f}",
            f"{fit.sag[j] / MRAD:.0f}",
            "default" if j in fit.idle else f"{fit.held_out_rms[j] / MRAD:.1f}",
        )
    return table


def plot(fit: Fit) -> Figure:
    """Each joint's distance from its goal on held-out stretches, as read and as simulated."""
    errors = dict(zip(fit.held_out, fit.errors, strict=True))
    figure = Figure(figsize=(13, 10), layout="constrained")
    axes = figure.subplots(JOINTS, sharex=True)
    start, fitted = 0.0, fit.fitted_joints
    for stretch in thin(fit.held_out, _PLOTTED_S):
        scored = stretch.part
        time = start + scored.dt * np.arange(len(scored.goal))
        read = (scored.reading - scored.goal) / MRAD
        missed = errors[stretch] / MRAD
        for j in fitted:
            axes[j].plot(time, read[:, j], color="0.65", linewidth=2.2, label="log")
            axes[j].plot(time, (read + missed)[:, j], color="C0", linewidth=0.8, label="free run")
            axes[j].plot(time, missed[:, j], color="C3", linewidth=0.6, label="free run − log")
            axes[j].axvline(start, color="0.3", linewidth=0.5, linestyle=":")
        start += scored.duration
    for j, axis in enumerate(axes):
        score = f"{fit.held_out_rms[j] / MRAD:.1f} mrad RMS"
        title = f"{JOINT_NAMES[j]}: {_idle_remark(fit, j) if j in fit.idle else score}"
        axis.set_title(title, loc="left", fontsize="medium")
        axis.margins(x=0)
    handles, labels = axes[fitted[0]].get_legend_handles_labels()
    figure.legend(handles[:3], labels[:3], loc="outside upper right", ncols=3, frameon=False)
    axes[-1].set_xlabel("held-out stretches, end to end (s)")
    figure.supylabel("reading − goal (mrad)", fontsize="medium")
    return figure


def _idle_remark(fit: Fit, j: int) -> str:
    return f"{fit.idle[j]} in this log, so it keeps the default constants of {DEFAULT}"
