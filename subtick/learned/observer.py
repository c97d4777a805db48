"""An observer in which a network corrects a classical filter."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.control.dynamics import ANGLE
from subtick.control.model import JointModel
from subtick.control.observer import Estimate, Observer
from subtick.errors import InputError, NotFiniteError
from subtick.learned.features import FEATURES, MEMORY, describe
from subtick.learned.outputs import OUTPUTS, correct, knot_shares


class LearnedObserver(Observer):
    """Around `alphabeta`, the network is the whole disturbance filter; around `ekf`, a hybrid.

    Attributes:
        outputs: the network's last outputs, (arms, 5, n), in the order of `output_names`.
        trust: (arms, 5). Where the network predicts readings clearly worse than the filter does,
            it falls from 1 to 0 and takes the corrections with it.
    """

    outputs: Tensor

    def __init__(
        self,
        model: JointModel,
        network: nn.Module,
        inner: Observer,
        features: Sequence[str] = FEATURES,
        outputs: Sequence[str] = OUTPUTS,
    ) -> None:
        """The network takes the `features` and gives the `outputs` of these names, ours first."""
        super().__init__(model)
        self.network, self.inner, self.output_names = network, inner, tuple(outputs)
        self._taken = _places([name for name in features if name in FEATURES], FEATURES)
        self._own_features = len(set(features) - set(FEATURES))
        self.given = [name for name in outputs if name in OUTPUTS]
        self._given = _places(self.given, OUTPUTS)
        self.network_state: Any = None  # None, or tensors with the arms first
        self.trust = np.ones((model.arms, JOINTS))
        self.knots = knot_shares(model.steps, model.dt)
        self.corrections = np.zeros((model.arms, JOINTS, len(OUTPUTS)), np.float32)
        self._memory = np.zeros((model.arms, JOINTS), MEMORY)

    @property
    def extras(self) -> dict[str, Floats]:
        """The network's last outputs beyond `OUTPUTS`, each (arms, 5), by name."""
        values = self.outputs.detach().numpy()
        named = enumerate(self.output_names)
        return {name: values[..., index].copy() for index, name in named if name not in OUTPUTS}

    def start(self, fresh: Mask, reading: Floats) -> None:
        self.inner.start(fresh, reading)
        super().start(fresh, reading)

    def reset(self, fresh: Mask, reading: Floats) -> None:
        self._memory[fresh] = 0
        self._memory["reading"][fresh] = self._memory["angle"][fresh] = reading[fresh]
        rows = torch.from_numpy(np.flatnonzero(fresh))
        self.change_state(lambda part: part.index_fill(0, rows, 0))

    def change_state(self, change: Callable[[Tensor], Tensor]) -> None:
        """Apply `change` to each tensor of the network's state."""
        self.network_state = each_tensor(change, self.network_state)

    def observe(self, reading: Floats, seen: Mask) -> Estimate:
        features, learning = torch.from_numpy(self.look(reading, seen)), self.network.training
        with torch.set_grad_enabled(learning), one_thread():
            result = self.network(features, self.network_state)
        self.outputs, self.network_state = _checked(result, self.model.arms, len(self.output_names))
        # A network in training keeps full trust: it must meet its mistakes to learn from them.
        return self.apply(self.outputs.detach().numpy(), wary=not learning)

    def look(self, reading: Floats, seen: Mask) -> NDArray[np.float32]:
        """Step the inner filter; returns the network's features, (arms, 5, F)."""
        model, inner = self.model, self.inner
        filtered = inner.update(self.evidence["reading"].copy(), seen)
        np.multiply(reading - self.state[..., ANGLE], seen, out=self.innovation)
        beliefs = (self.state, self.w, self.innovation), (inner.state, filtered.w, inner.innovation)
        self._known = model.dt, self._memory, self.evidence, seen, *beliefs
        features = describe(model.joints, model.course, model.reference.noise, *self._known)
        features = features[..., self._taken]
        if not self._own_features:
            return features
        own = np.asarray(self.network.own_features(model, reading, filtered), np.float32)  # type: ignore[operator]
        if own.shape != (expected := (model.arms, JOINTS, self._own_features)):
            raise InputError(f"expected own_features to give shape {expected}, got {own.shape}")
        return np.concatenate([features, own], axis=-1)

    def apply(self, outputs: NDArray[np.float32], wary: bool = True) -> Estimate:
        """The inner filter's last estimate, corrected by the network's `outputs` (arms, 5, n)."""
        self.corrections[..., self._given] = outputs[..., : len(self.given)]
        known = self.model.joints, self.model.course, *self._known, self.knots, self.corrections
        if not correct(*known, self.angle, self.speed, self.trust, wary):
            raise NotFiniteError("the network's outputs hold a NaN or an infinity")
        return Estimate(self.angle, self.speed, self.w)


@contextmanager
def one_thread() -> Iterator[None]:
    """On a busy machine, more threads make a network this small many times slower."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


def _places(names: Sequence[str], among: Sequence[str]) -> Any:
    """An index that picks `names`; a slice if they come first, since that copies nothing."""
    return (
        slice(len(names)) if tuple(names) == among[: len(names)] else list(map(among.index, names))
    )


def each_tensor(change: Callable[[Tensor], Any], state: Any) -> Any:
    if state is None or isinstance(state, Tensor):
        return None if state is None else change(state)
    if isinstance(state, dict):
        return {name: each_tensor(change, part) for name, part in state.items()}
    if isinstance(state, tuple | list):
        return tuple(each_tensor(change, part) for part in state)
    raise InputError(
        "the network's state must be None, a tensor, or a tuple or dict of tensors; "
        f"it holds a {type(state).__name__}"
    )


def _checked(result: Any, arms: int, count: int) -> tuple[Tensor, Any]:
    """What a network returned, or an error that says how it broke the hook."""
    if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[0], Tensor):
        raise InputError("the network's forward(features, state) must return (outputs, state)")
    (outputs, state), expected = result, (arms, JOINTS, count)
    if outputs.shape != expected:
        raise InputError(
            f"expected the network's outputs as {expected}, got {tuple(outputs.shape)}"
        )

    def check(part: Tensor) -> None:
        if part.shape[:1] != (arms,):
            raise InputError(
                f"each tensor of the network's state needs the {arms} arms as its first axis, so "
                f"that one arm can be reset; got shape {tuple(part.shape)}"
            )

    each_tensor(check, state)
    return outputs.float(), state
