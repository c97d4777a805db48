"""A trained network as an ONNX file, for use where there is no torch."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from subtick.arm.units import JOINTS
from subtick.claims import claim, write_keeping
from subtick.errors import InputError
from subtick.learned.checkpoint import Checkpoint
from subtick.learned.runner import each_tensor

_MARK = "subtick"


class FlatState(nn.Module):
    """A network whose state, whatever its form, is a row of tensors that start as zeros."""

    def __init__(self, network: nn.Module, features: int) -> None:
        super().__init__()
        self.network, first = network, torch.zeros(2, JOINTS, features)
        with torch.no_grad():
            self._form = network(first, None)[1]
        self.example = (first, *map(torch.zeros_like, _flatten(self._form)))

    def forward(self, features: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        parts = iter(state)
        outputs, after = self.network(features, each_tensor(lambda _: next(parts), self._form))
        return outputs, *_flatten(after)

    def export(self) -> torch.export.ExportedProgram:
        """For any number of arms."""
        first, *state = ({0: torch.export.Dim.DYNAMIC} for _ in self.example)
        shapes = (first, tuple(state)) if state else (first,)
        return torch.export.export(self.eval(), self.example, dynamic_shapes=shapes)


def export_onnx(observer: str | Path, out: str | Path) -> None:
    """Write an observer's network to the ONNX file `out`, as `subtick export` does.

    The inputs are `features` (arms, 5, F) and `state_0`, `state_1` and so on, which start as zeros.
    The results are `outputs` (arms, 5, n) and `next_state_0` and so on. The step's length is one of
    the features, so one file serves every rate that the network does. The metadata key `subtick`
    names the features and the outputs.

    Args:
        observer: `hybrid`, `gru`, a run's folder, a checkpoint, or `module:Class@FOLDER`.
        out: the file, which must be new. An earlier export there is kept under another name.
    """
    out, name = Path(out), str(observer).removeprefix("mpc+")
    checkpoint = Checkpoint.find("hybrid" if name == "learned" else name)
    with claim(out, mark=f'"{_MARK}_export"'.encode()):
        write_keeping({out: _as_onnx(checkpoint)})


def _as_onnx(checkpoint: Checkpoint) -> bytes:
    import onnx

    flat = FlatState(checkpoint.network, len(checkpoint.design.features))
    states = [f"state_{n}" for n in range(len(flat.example) - 1)]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                flat.export(),
                input_names=["features", *states],
                output_names=["outputs", *(f"next_{each}" for each in states)],
                dynamo=True,
                verbose=False,
            )
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"torch cannot export {checkpoint.design.network}: {cause}") from error
    assert program
    model, about = program.model_proto, {f"{_MARK}_export": 1} | checkpoint.design.model_dump()
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    onnx.helper.set_model_props(model, {_MARK: json.dumps(about)})
    return model.SerializeToString()


def _flatten(state: Any) -> list[Tensor]:
    parts: list[Tensor] = []
    each_tensor(parts.append, state)
    return parts
