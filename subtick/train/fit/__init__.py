"""An arm's servo constants from its logs, by matching the simulated arm's free run to them."""

from subtick.train.fit.fitting import Fit, fit_arm

__all__ = ["Fit", "fit_arm"]
