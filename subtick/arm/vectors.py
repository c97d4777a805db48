"""3-vectors as tuples, which stay in registers and so let a loop over arms vectorise."""

from subtick.arrays import Floats
from subtick.jit import inline

Vector = tuple[float, float, float]

ZERO = (0.0, 0.0, 0.0)


@inline
def row(table: Floats, index: int) -> Vector:
    return table[index, 0], table[index, 1], table[index, 2]


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def scale(factor: float, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def times(matrices: Floats, i: int, a: Vector) -> Vector:
    """matrices[i] @ a"""
    return (
        matrices[i, 0, 0] * a[0] + matrices[i, 0, 1] * a[1] + matrices[i, 0, 2] * a[2],
        matrices[i, 1, 0] * a[0] + matrices[i, 1, 1] * a[1] + matrices[i, 1, 2] * a[2],
        matrices[i, 2, 0] * a[0] + matrices[i, 2, 1] * a[1] + matrices[i, 2, 2] * a[2],
    )


@inline
def turn(cos: float, sin: float, a: Vector) -> Vector:
    """`a` turned about z."""
    return cos * a[0] - sin * a[1], sin * a[0] + cos * a[1], a[2]
