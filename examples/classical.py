"""A classical observer and a planner of your own.

subtick bench --controllers mpca,inv+classical:Smooth,classical:Lead
"""

import subtick


class Smooth(subtick.Observer):
    """Integrates the tracking error into w, and trusts the target for the speed."""

    def observe(self, reading, seen):  # both (arms, 5); the reading is in rad
        now = self.model.course[..., 0]
        self.w += (seen * (reading - now["target"]) * 4 * self.model.dt)[..., None]
        return subtick.Estimate(reading, now["speed"], self.w)


class Lead(subtick.Planner):
    """Sends the target of one lag and one dead time ahead."""

    def plan(self, estimate):
        joints, now = self.model.joints, self.model.course[..., 0]
        return now["target"] + (joints["lag"] + joints["dead_time"]) * now["speed"]
