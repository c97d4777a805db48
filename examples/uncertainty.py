"""An observer that also says how sure it is: python examples/uncertainty.py FOLDER [UPDATES]"""

import sys

import numpy as np

import subtick


class Unsure(subtick.Recurrent):
    extra_outputs = ("log_sigma",)  # of the estimated angle, in mrad
    extra_features = ("slowness",)

    def own_features(self, model, reading, estimate):
        return np.exp(-np.abs(estimate.speed) / 0.02)[..., None]  # (arms, 5, 1)


def likelihood(window):
    log_sigma = window.outputs["log_sigma"]
    return ((window.estimate_error.detach() / log_sigma.exp()) ** 2 / 2 + log_sigma).mean()


def calibration(name, episodes=96):
    """The estimate's errors and their stated sigmas in mrad, on test episodes."""
    trace = subtick.evaluate(name, "lerobot", episodes).trace(name)
    error = 1e3 * (trace.estimate - trace.angle)
    return error.ravel(), np.exp(trace.extras["log_sigma"]).ravel()


def main(folder, updates=600):
    name = subtick.train_observer(
        folder, suites="lerobot", network=Unsure, loss=likelihood, updates=int(updates)
    )
    error, sigma = calibration(name)
    for width, gaussian in (1, 0.68), (2, 0.95):
        share = np.mean(np.abs(error) < width * sigma)
        print(f"Within {width} σ: {share:.0%}, where a Gaussian has {gaussian:.0%}")
    for quarter in np.array_split(np.argsort(sigma), 4):
        stated, true = (np.sqrt(np.mean(each[quarter] ** 2)) for each in (sigma, error))
        print(f"Stated {stated:.2f} mrad, true {true:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
