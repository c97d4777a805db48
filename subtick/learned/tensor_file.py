"""Tensors and a JSON header in one safetensors file, which runs no code when it is read."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from subtick.errors import InputError
from subtick.files import check_size, check_version, write_whole

MAX_BYTES = 1_000_000_000


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], header: dict[str, Any]) -> None:
    apart = {name: tensor.detach().clone().contiguous() for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(apart, {"subtick": json.dumps(header)}))


def read_tensors(path: Path, newest: int) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """The header and the tensors of a file from `write_tensors`."""
    check_size(path, MAX_BYTES)
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = dict(json.loads((file.metadata() or {})["subtick"]))
            check_version(path, header.get("version"), newest)
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is cut short, or is not a subtick checkpoint: {error}") from error
