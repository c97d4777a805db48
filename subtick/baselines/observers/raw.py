"""`raw`: no filter at all."""

import numpy as np

from subtick.arrays import Floats, Mask
from subtick.control.observer import Estimate, Observer


class Raw(Observer):
    """The reading, and its backward difference."""

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        dt = self.model.dt
        self.innovation = (reading - self.angle - self.speed * dt) * seen
        self.speed += self.innovation / dt
        self.angle = np.where(seen, reading, self.angle + self.speed * dt)
        return Estimate(self.angle, self.speed, self.w)
