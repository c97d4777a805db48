"""What a fit shows: a table and remarks for the terminal, and a plot."""

import numpy as np
from rich import box
from rich.table import Table

from subtick.arm.constants import DEFAULT, as_records
from subtick.arm.parameters import NO_STOP, max_accel, stiffness
from subtick.arm.units import JOINT_NAMES, JOINTS, MRAD
from subtick.charts import Chart, figure_text, style
from subtick.rms import rms
from subtick.sysid.fitting import Fit
from subtick.sysid.free_run import command_rms
from subtick.sysid.stretches import duration, thin
from subtick.sysid.verdict import POOR

_PLOTTED_S = 60.0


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
    poor = fit.held_out_rms > POOR * command_rms(each.part for each in fit.held_out)
    for j, (name, joint) in enumerate(zip(JOINT_NAMES, fit.constants, strict=True)):
        if j in fit.idle:
            lines.append(f"{name}: {idle_remark(fit, j)}")
            continue
        if poor[j]:
            lines.append(f"{name}: a large held-out error; see the plot")
        stops = (stop for stop in (joint.low_stop, joint.high_stop) if abs(stop) < NO_STOP)
        lines += [f"{name}: rests on a stop at {stop:.3f} rad" for stop in stops]
    if count := sum(map(len, fit.undetermined)):
        lines.append(f"{count} constants are not determined by this log; the file marks them.")
    return lines


def as_table(fit: Fit) -> Table:
    table = Table("joint", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    servos = as_records(fit.constants)
    columns = {
        "dead\ntime\nms": servos["dead_time"] * 1e3,
        "lag\nms": servos["damping"] / stiffness(servos) * 1e3,
        "kp\nN·m/rad": servos["kp"],
        "accel\nrad/s²": max_accel(servos),
        "back-\nlash\nmrad": servos["backlash"] / MRAD,
        "band\nmrad": servos["band"] / MRAD,
        "dry\nN·m": servos["dry"],
        "load\nshare": servos["load_share"],
    }
    columns = {heading: each for heading, each in columns.items() if 0 < each.max() < 1e9}
    for heading in (*columns, "held-out\nRMS\nmrad"):
        table.add_column(heading, justify="right")
    for j, name in enumerate(JOINT_NAMES):
        error = "default" if j in fit.idle else f"{fit.held_out_rms[j] / MRAD:.1f}"
        table.add_row(name, *(figure_text(each[j]) for each in columns.values()), error)
    return table


@style()
def plot(fit: Fit) -> Chart:
    """Each joint's distance from its goal on held-out stretches, as read and as simulated."""
    errors = dict(zip(fit.held_out, fit.errors, strict=True))
    figure = Chart(13, 10)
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
        title = f"{JOINT_NAMES[j]}: {idle_remark(fit, j) if j in fit.idle else score}"
        axis.set_title(title)
        axis.margins(x=0)
    handles, labels = axes[fitted[0]].get_legend_handles_labels()
    figure.legend(handles[:3], labels[:3], loc="outside upper right", ncols=3, frameon=False)
    axes[-1].set_xlabel("held-out stretches, end to end (s)")
    figure.supylabel("reading − goal (mrad)", fontsize="medium")
    return figure


def idle_remark(fit: Fit, j: int) -> str:
    return f"{fit.idle[j]} in this log, so it keeps the default constants of {DEFAULT}"
