"""The one exception that blames the input rather than the code."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from pydantic import ValidationError

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line prints it alone."""


class NotFiniteError(InputError):
    """An observer, a planner or a training run gave a NaN or an infinity."""


class UntrainedRateError(InputError):
    """A network was asked to run at a rate that it was not trained for."""


def look_up(table: Mapping[str, T], name: str, kind: str) -> T:
    """`table[name]`, or an error that lists the choices."""
    if name not in table:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(table)}")
    return table[name]


def require_within(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}, got {value}")


def explain(source: object, error: "ValidationError") -> InputError:
    """Pydantic's findings about `source` as one line."""
    findings = (
        f"{'.'.join(map(str, found['loc']))}: {found['msg']}".removeprefix(": ")
        for found in error.errors()[:5]
    )
    return InputError(f"{source}: {'; '.join(findings)}")
