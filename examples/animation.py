"""Three controllers side by side on one simulated episode, as a GIF.

python examples/animation.py [docs/img/tracking.gif]
"""

import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from subtick import evaluate
from subtick.arm.units import MRAD, TICK
from subtick.charts import GREY, colours, figure_text
from subtick.envs.render import Camera
from subtick.eval.rollout import Trace
from subtick.eval.standings import on_path
from subtick.files import write_whole
from subtick.rms import rms

MAGNIFICATION = 10  # the same for every controller
STEPS_A_FRAME = 2
COLOURS = colours([])


def draw_frames(traces: dict[str, Trace]) -> list[Image.Image]:
    """Each arm above a plot of its five joints' errors, in which the band is ± one tick."""
    poses = {
        name: trace.target + MAGNIFICATION * (trace.angle - trace.target)
        for name, trace in traces.items()
    }
    camera = Camera(300, 240, np.concatenate(list(poses.values())))
    figure = Figure(figsize=(9.6, 4.7), dpi=100)
    figure.suptitle(
        f"One simulated episode. The ghost is the target, and each arm's joint errors are "
        f"magnified {MAGNIFICATION} times.",
        color=GREY,
        size=11,
    )
    layout = {"left": 0.085, "right": 0.99, "bottom": 0.1, "top": 0.3, "wspace": 0.06}
    axes = figure.subplots(1, len(traces), sharey=True, gridspec_kw=layout)
    axes[0].set_ylabel("true error, mrad\n(log beyond ±10)", color=GREY, size=9)
    cursors = []
    for ax, (name, trace) in zip(axes, traces.items(), strict=True):
        time, error = on_path(trace, trace.angle - trace.target)
        ax.axhspan(-TICK / MRAD, TICK / MRAD, color="#e4e8ee", linewidth=0)
        ax.plot(time, error, color=COLOURS[name], linewidth=0.7)
        ax.set_yscale("symlog", linthresh=10, linscale=2)
        ax.set_yticks([-100, -10, 0, 10, 100], ["−100", "−10", "0", "10", "100"])
        ax.set(ylim=(-250, 250), xmargin=0)
        ax.set_xlabel("time, s", color=GREY, labelpad=1)
        ax.tick_params(colors=GREY, labelsize=8)
        ax.spines[:].set_color("#c4cad2")
        title = f"{name}: {figure_text(rms(error))} mrad RMS"
        middle = ax.get_position().intervalx.mean()
        figure.text(middle, 0.87, title, color=COLOURS[name], size=13, weight="bold", ha="center")
        cursors.append(ax.axvline(0, color="black", linewidth=0.8))

    canvas, frames = FigureCanvasAgg(figure), []
    for step in np.flatnonzero(trace.time >= 0)[::STEPS_A_FRAME]:
        for cursor in cursors:
            cursor.set_xdata([trace.time[step]])
        canvas.draw()
        frame = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        for ax, pose in zip(axes, poses.values(), strict=True):
            arm = Image.fromarray(camera.draw(pose[step], trace.target[step]))
            frame.paste(arm, (round(ax.bbox.intervalx.mean() - arm.width / 2), 76))
        frames.append(frame)
    return frames


def as_gif(frames: list[Image.Image], frame_s: float) -> bytes:
    # One palette and no dithering leave most pixels unchanged, which is what a GIF packs well.
    palette = frames[0].quantize(48, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    starts_ms = 10 * np.rint(100 * frame_s * np.arange(len(frames) + 1))  # a GIF counts in 10 ms
    gif, durations = io.BytesIO(), np.diff(starts_ms).tolist()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return gif.getvalue()


def main(out: Path) -> None:
    # The episode is the one in errors.png: the first test episode of `lerobot` on a policy path.
    results = evaluate(["direct", "mpca", "learned"], "lerobot", episodes=4)
    traces = {entry.controller: entry.traces[entry.sample] for entry in results.entries}
    write_whole(out, as_gif(draw_frames(traces), STEPS_A_FRAME / results.conditions.rate_hz))
    print(f"Wrote {out}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "docs/img/tracking.gif"))
