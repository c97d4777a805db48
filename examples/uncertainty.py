"""An observer that also says how sure it is: python examples/uncertainty.py FOLDER [UPDATES]"""

import sys

import gymnasium as gym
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


def calibration(name, arms=96):
    """The estimate's errors and their stated sigmas in mrad, on test episodes."""
    envs = gym.make_vec("subtick:SO101Track-v0", arms, suite="lerobot", split="test")
    policy, (observation, info), rows = subtick.make_policy(name, envs), envs.reset(seed=0), []
    for _ in range(195):
        action, controller = policy(observation), policy.controller
        error = 1e3 * (controller.estimate.angle - info["true_angle"])
        rows.append([error, np.exp(controller.observer.extras["log_sigma"])])
        observation, *_, info = envs.step(action)
    return np.moveaxis(rows, 1, 0).reshape(2, -1)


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
