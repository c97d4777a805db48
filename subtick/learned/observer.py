"""An observer in which a network corrects a classical filter."""

from collections.abc import Sequence

import numpy as np
from torch import nn

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.control.dynamics import ANGLE
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.errors import NotFiniteError
from subtick.learned.features import FEATURES, MEMORY, describe
from subtick.learned.outputs import OUTPUTS, correct, knot_shares
from subtick.learned.runner import Rows, Runner


class LearnedObserver(Observer):
    """Around `alphabeta`, the network is the whole disturbance filter; around `ekf`, a hybrid.

    Attributes:
        trust: (arms, 5). Where the network predicts readings clearly worse than the filter does,
            it falls from 1 to 0 and takes the corrections with it.
    """

    def __init__(
        self,
        model: JointModel,
        network: nn.Module,
        inner: Observer,
        features: Sequence[str] = FEATURES,
        outputs: Sequence[str] = OUTPUTS,
        smooth_model: bool = False,
    ) -> None:
        """The network takes the `features` and gives the `outputs` of these names, ours first."""
        super().__init__(model)
        self.network, self.inner, self._smooth_model = network, inner, smooth_model
        self.runner = Runner(network, features, outputs, FEATURES, OUTPUTS)
        self.trust = np.ones((model.arms, JOINTS))
        self.knots = knot_shares(model.steps, model.dt)
        self.corrections = np.zeros((model.arms, JOINTS, len(OUTPUTS)), np.float32)
        self._memory = np.zeros((model.arms, JOINTS), MEMORY)

    @property
    def extras(self) -> dict[str, Floats]:
        """The network's last outputs beyond `OUTPUTS`, each (arms, 5), by name."""
        return self.runner.extras()

    def start(self, fresh: Mask, reading: Floats) -> None:
        self.inner.start(fresh, reading)
        super().start(fresh, reading)

    def reset(self, fresh: Mask, reading: Floats) -> None:
        self._memory[fresh] = 0
        self._memory["reading"][fresh] = self._memory["angle"][fresh] = reading[fresh]
        self.runner.reset(fresh)

    def update(self, reading: Floats, seen: Mask) -> Estimate:
        # The networks of version 1 correct a model whose friction is that along the target. To
        # today's model that is a load. Without it, they have a quarter to a third more error.
        if self._smooth_model:
            self.model.course["load"] -= self.model.course["friction"]
            self.model.joints["law"][["dry", "load_share"]] = 0
        return super().update(reading, seen)

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        outputs = self.runner.step(self.look(reading, seen))
        # A network in training keeps full trust: it must meet its mistakes to learn from them.
        return self.apply(outputs, wary=not self.network.training)

    def look(self, reading: Floats, seen: Mask) -> Rows:
        """Step the inner filter; returns the network's features, (arms, 5, F)."""
        model, inner = self.model, self.inner
        filtered = inner.update(self.evidence["reading"].copy(), seen)
        np.multiply(reading - self.state[..., ANGLE], seen, out=self.innovation)
        beliefs = (self.state, self.w, self.innovation), (inner.state, filtered.w, inner.innovation)
        self._known = model.dt, self._memory, self.evidence, seen, *beliefs
        features = describe(model.joints, model.course, model.reference.noise, *self._known)
        return self.runner.select(features, model, reading, filtered)

    def apply(self, outputs: Rows, wary: bool = True) -> Estimate:
        """The inner filter's last estimate, corrected by the network's `outputs` (arms, 5, n)."""
        self.runner.place(outputs, self.corrections)
        known = self.model.joints, self.model.course, *self._known, self.knots, self.corrections
        if not correct(*known, self.angle, self.speed, self.trust, wary):
            raise NotFiniteError("the network's outputs hold a NaN or an infinity")
        return Estimate(self.angle, self.speed, self.w)
