"""Plots of tracking errors."""

import numpy as np
from matplotlib.figure import Figure

from subtick.arm.units import JOINT_NAMES, JOINTS, MRAD, TICK
from subtick.eval.rollout import Trace


def tracking_figure(traces: dict[str, Trace]) -> Figure:
    """Each joint's error under several controllers on one episode, against the width of a tick."""
    figure = Figure(figsize=(8, 7), layout="constrained")
    paths, *axes = figure.subplots(1 + JOINTS, sharex=True)
    first = next(iter(traces.values()))
    paths.plot(first.time, first.target - first.target[0], color="0.4", linewidth=0.8)
    paths.set_ylabel("targets\nrad")
    for j, (joint, ax) in enumerate(zip(JOINT_NAMES, axes, strict=True)):
        ax.axhspan(-TICK / MRAD / 2, TICK / MRAD / 2, color="0.9", label="one tick")
        for name, trace in traces.items():
            ax.plot(trace.time, (trace.angle - trace.target)[:, j] / MRAD, linewidth=1, label=name)
        ax.set_ylabel(f"{joint}\nmrad")
        ax.set_ylim(np.array([-1, 1]) * np.abs(ax.get_ylim()).max())
    axes[-1].set_xlabel("time, s")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
