"""`Recurrent.forward` for one arm, compiled: on so few numbers, torch is mostly overhead."""

import math
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from subtick.arm.units import JOINTS
from subtick.jit import inline, kernel
from subtick.learned.networks import Recurrent

Singles = NDArray[np.float32]
_ONE, _SATURATED = np.float32(1), np.float32(16)
_SERIES = tuple(np.float32((-1 / 32) ** n / math.factorial(n)) for n in range(6, -1, -1))


class OneArm:
    """Steps a network with the weights that it had at the first step."""

    def __init__(self, network: Recurrent) -> None:
        self._network = network

    @cached_property
    def _weights(self) -> tuple[tuple[Singles, ...], tuple[Singles, ...]]:
        net, cell = self._network, self._network.cell
        matrices = [net.encode.weight, net.gather.weight, net.spread.weight, cell.weight_ih]
        matrices += [cell.weight_hh, net.mix.weight, net.decode.weight]
        biases = cell.bias_ih, cell.bias_hh, net.mix.bias, net.decode.bias
        return (
            tuple(matrix.detach().numpy().copy() for matrix in (net.joint, *matrices)),
            tuple(bias.detach().numpy().copy() for bias in biases),
        )

    def step(self, features: Singles, state: Tensor | None) -> tuple[Singles, Tensor]:
        """As `forward`, but that `state` is changed in place."""
        place = self._network.dt_place
        if state is None:
            state = torch.zeros(1, JOINTS, self._network.cell.hidden_size)
        share = 1.0 if place is None else math.sqrt(min(features[0, 0, place], 1.0))
        features = np.ascontiguousarray(features)
        return _forward(*self._weights, share, features[0], state.numpy()[0])[None], state


@inline
def _sigmoid(value: np.float32) -> np.float32:
    """To within 1e-6. It takes exp as the 32nd power of a series, since that vectorises."""
    value, power = min(max(value, -_SATURATED), _SATURATED), np.float32(0)
    for term in _SERIES:
        power = power * value + term
    for _ in range(5):
        power *= power
    return _ONE / (_ONE + power)


@inline
def _sigmoids(values: Singles) -> Singles:
    flat = values.copy().ravel()
    for i in range(len(flat)):
        flat[i] = _sigmoid(flat[i])
    return flat.reshape(values.shape)


@inline
def _glu(both: Singles) -> Singles:
    width = both.shape[1] // 2
    return both[:, :width] * _sigmoids(both[:, width:])


@inline
def _times(weights: Singles, rows: Singles) -> Singles:
    """`rows` (5, n) through `weights` (m, n). BLAS takes three times as long over five rows."""
    out = np.empty((JOINTS, len(weights)), np.float32)
    for m in range(len(weights)):
        a = b = c = d = e = np.float32(0)
        for n in range(weights.shape[1]):
            w = weights[m, n]
            a, b, c = a + w * rows[0, n], b + w * rows[1, n], c + w * rows[2, n]
            d, e = d + w * rows[3, n], e + w * rows[4, n]
        out[0, m], out[1, m], out[2, m], out[3, m], out[4, m] = a, b, c, d, e
    return out


@kernel
def _forward(
    matrices: tuple[Singles, ...],
    biases: tuple[Singles, ...],
    share: float,
    features: Singles,
    state: Singles,
) -> Singles:
    joint, encode, gather, spread, from_input, from_state, mix, decode = matrices
    seen, width = _glu(_times(encode, features) + joint), state.shape[1]
    gathered = gather @ (seen + state).ravel()
    seen += (spread @ (gathered * _sigmoids(gathered))).reshape(seen.shape)
    new, old = _times(from_input, seen) + biases[0], _times(from_state, state) + biases[1]
    gates = _sigmoids(new[:, : 2 * width] + old[:, : 2 * width])
    proposed = new[:, 2 * width :] + gates[:, :width] * old[:, 2 * width :]
    half_tanh = _sigmoids(proposed + proposed) - np.float32(0.5)
    state += share * (_ONE - gates[:, width:]) * (half_tanh + half_tanh - state)
    return _times(decode, _glu(_times(mix, np.hstack((seen, state))) + biases[2])) + biases[3]
