"""The hook that every network keeps: `forward(features, state) → (outputs, state)`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from subtick.arm.units import JOINTS
from subtick.arrays import Floats, Mask
from subtick.control.model import JointModel
from subtick.control.observer import Estimate
from subtick.errors import InputError
from subtick.learned.networks import Recurrent
from subtick.learned.one_arm import OneArm

Rows = NDArray[np.float32]  # (arms, 5, n)


class Runner:
    """Steps a network for a batch of arms, and keeps its state.

    Attributes:
        state: None, or tensors with the arms first.
        outputs: the last ones, (arms, 5, n), in the order of `output_names`.
        gradient: in training, adds a gradient to the features without changing them.
    """

    outputs: Tensor
    gradient: Callable[[Tensor], Tensor] | None = None

    def __init__(
        self,
        network: nn.Module,
        features: Sequence[str],
        outputs: Sequence[str],
        our_features: Collection[str],
        our_outputs: Collection[str],
    ) -> None:
        """The network takes the `features` and gives the `outputs` of these names, ours first."""
        self.network, self.feature_names, self.output_names = network, features, outputs
        self._taken = _places([name for name in features if name in our_features], our_features)
        self._own_features = len(set(features) - set(our_features))
        self.given = [name for name in outputs if name in our_outputs]
        self._given = _places(self.given, our_outputs)
        self.state: Any = None
        self._one_arm = OneArm(network) if type(network) is Recurrent else None

    def extras(self) -> dict[str, Floats]:
        """The last outputs that steer nothing, each (arms, 5), by name."""
        values, named = self.outputs.detach().numpy(), enumerate(self.output_names)
        return {name: values[..., n].copy() for n, name in named if name not in self.given}

    def reset(self, fresh: Mask) -> None:
        rows = torch.from_numpy(np.flatnonzero(fresh))
        self.state = each_tensor(lambda part: part.index_fill(0, rows, 0), self.state)

    def detach(self) -> None:
        """Let no later gradient reach back past this step."""
        self.state = each_tensor(Tensor.detach, self.state)

    def select(self, ours: Rows, model: JointModel, reading: Floats, estimate: Estimate) -> Rows:
        """The network's features: those that it takes of `ours`, and then its own."""
        if not self._own_features:
            return ours[..., self._taken]
        own = np.asarray(self.network.own_features(model, reading, estimate), np.float32)  # type: ignore[operator]
        if own.shape != (expected := (model.arms, JOINTS, self._own_features)):
            raise InputError(f"expected own_features to give shape {expected}, got {own.shape}")
        return np.concatenate([ours[..., self._taken], own], axis=-1)

    def step(self, features: Rows) -> Rows:
        """The network's outputs."""
        if self._one_arm and len(features) == 1 and not self.network.training:
            outputs, self.state = self._one_arm.step(features, self.state)
            self.outputs = torch.from_numpy(outputs)
            return outputs
        inputs = torch.from_numpy(features)
        with torch.set_grad_enabled(self.network.training), one_thread():
            result = self.network(self.gradient(inputs) if self.gradient else inputs, self.state)
        self.outputs, self.state = _checked(result, len(features), len(self.output_names))
        return self.outputs.detach().numpy()

    def place(self, outputs: Rows, ours: Rows) -> None:
        """Put the network's `outputs` in their places among all of `ours`."""
        ours[..., self._given] = outputs[..., : len(self.given)]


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


def _places(names: list[str], among: Collection[str]) -> Any:
    """An index that picks `names`; a slice if they come first, since that copies nothing."""
    places = list(map(list(among).index, names))
    return slice(len(names)) if places == list(range(len(names))) else places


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
