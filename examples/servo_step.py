"""Draw how a simulated servo answers a moving goal: python examples/servo_step.py servo.png"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import subtick


def there_and_back(time, rng):
    return -0.3 * np.outer(np.interp(time, [0.2, 0.7, 1.3, 1.8], [0, 1, 1, 0]), [0, 0, 1, 0, 0])


def main(file):
    suite = subtick.Suite("nominal", constants="lerobot", path=there_and_back)
    results = subtick.evaluate(["direct", "learned"], suite, 1, split="validation")
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    titles = "The target is sent as the goal", "A controller chooses the goal"
    for ax, name, title in zip(axes, ("direct", "learned"), titles, strict=True):
        trace = results.trace(name)[0]
        target, goal, angle = (
            1e3 * (each[:, 2] - trace.target[0, 2])
            for each in (trace.target, trace.goal, trace.angle)
        )
        ax.plot(trace.time, target, color="0.75", linewidth=4, label="target")
        ax.step(trace.time, goal, where="post", color="#1f6fc5", linewidth=1, label="goal")
        ax.plot(trace.time, angle, color="#d9480f", label="true angle")
        ax.set(title=title, xlabel="time, s", xlim=(0, 2.4))
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("elbow_flex, mrad (simulated)")
    axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(file, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1])
