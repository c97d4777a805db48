"""The shipped networks run from their ONNX exports, in a third of the time that torch takes."""

import functools
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn


class Exported(nn.Module):
    """The network in `file`, whose state is one tensor. It cannot be trained."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.file = file
        self.eval()

    def forward(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        session = _session(self.file)
        if state is None:
            state = torch.zeros(len(features), *session.get_inputs()[1].shape[1:])
        inputs = {"features": np.ascontiguousarray(features.numpy()), "state_0": state.numpy()}
        outputs, after = session.run(("outputs", "next_state_0"), inputs)
        return torch.from_numpy(outputs), torch.from_numpy(after)


@functools.cache
def _session(file: Path) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options)
