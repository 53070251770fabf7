"""One-qubit unitaries as unit quaternions whose components may be expressions."""

import itertools
from typing import NamedTuple

import numpy as np

from gqsim_cirq._numba.expressions import (
    Expression,
    Value,
    atan2,
    combine_input_masks,
    cos,
    norm,
    sin,
    snap_to_integer,
)


class Quaternion(NamedTuple):
    """The unitary w I - i (x X + y Y + z Z). As with matrices, `a @ b` applies `b` first."""

    w: Value = 1.0
    x: Value = 0.0
    y: Value = 0.0
    z: Value = 0.0

    @classmethod
    def from_unitary(cls, matrix: np.ndarray) -> Quaternion:
        (a, b), _ = matrix / np.sqrt(complex(np.linalg.det(matrix)))
        return cls(*map(snap_to_integer, (a.real, -b.imag, -b.real, -a.imag)))

    def __matmul__(self, other: Quaternion) -> Quaternion:
        (a, b, c, d), (w, x, y, z) = self, other
        return Quaternion(
            _snap_constant(a * w - b * x - c * y - d * z),
            _snap_constant(a * x + b * w + c * z - d * y),
            _snap_constant(a * y + c * w + d * x - b * z),
            _snap_constant(a * z + d * w + b * y - c * x),
        )

    @property
    def inverse(self) -> Quaternion:
        return Quaternion(self.w, -self.x, -self.y, -self.z)

    @property
    def transpose(self) -> Quaternion:
        return Quaternion(self.w, self.x, -self.y, self.z)

    @property
    def input_mask(self) -> int:
        return combine_input_masks(self)

    @property
    def is_diagonal(self) -> bool:
        """Whether the unitary commutes with Z for all inputs."""
        return self.x == 0 and self.y == 0

    @property
    def is_identity(self) -> bool:
        return self.is_diagonal and self.z == 0

    def to_real_matrix(self) -> np.ndarray:
        """Returns the 4 x 4 matrix on (Re a, Im a, Re b, Im b), for the state a|0> + b|1>."""
        w, x, y, z = self
        neg_x, neg_y, neg_z = -x, -y, -z
        return build_square_matrix(
            (w, z, neg_y, x), (neg_z, w, neg_x, neg_y), (y, x, w, neg_z), (neg_x, y, z, w)
        )

    def to_pauli_transfer_matrix(self) -> np.ndarray:
        """Returns the 4 x 4 matrix on the expectation values of (I, Z, X, Y)."""
        w, x, y, z = self
        x2, y2, z2 = 2 * x, 2 * y, 2 * z
        rows = [
            [1.0, 0.0, 0.0, 0.0],
            [0.0, 1 - x * x2 - y * y2, x * z2 - w * y2, y * z2 + w * x2],
            [0.0, x * z2 + w * y2, 1 - y * y2 - z * z2, x * y2 - w * z2],
            [0.0, y * z2 - w * x2, x * y2 + w * z2, 1 - x * x2 - z * z2],
        ]
        return np.array(rows, dtype=object if self.input_mask else float)


def _snap_constant(value: Value) -> Value:
    return value if isinstance(value, Expression) else snap_to_integer(value)


def build_square_matrix(*rows: tuple[Value, ...]) -> np.ndarray:
    """Returns an object array. `np.array` is slower: it probes each item for the array protocol."""
    return np.fromiter(itertools.chain(*rows), object, len(rows) ** 2).reshape(len(rows), -1)


def rx(angle: Value) -> Quaternion:
    return Quaternion(cos(half_angle := angle / 2), x=sin(half_angle))


def ry(angle: Value) -> Quaternion:
    return Quaternion(cos(half_angle := angle / 2), y=sin(half_angle))


def rz(angle: Value) -> Quaternion:
    return Quaternion(cos(half_angle := angle / 2), z=sin(half_angle))


def compute_polar_angle(y: Value, x: Value) -> Value:
    """Returns atan2(y, x) for a vector of norm <= 1, with an error of at most 1e-13 / norm.

    The perturbation of `x` gives a vector that is zero up to rounding error an angle near 0. It is
    harmless where the effect of the angle is proportional to the norm.
    """
    return atan2(y, x + 1e-13 if combine_input_masks((x, y)) else x + 0.0)


def compute_euler_angles(quaternion: Quaternion) -> tuple[Value, Value, Value]:
    """Returns (a, b, c), with b in [0, pi], such that `quaternion` is rz(a) @ ry(b) @ rz(c)."""
    w, x, y, z = quaternion
    half_sum, half_difference = compute_polar_angle(z, w), compute_polar_angle(-x, y)
    y_angle = 2 * atan2(norm(x, y), norm(w, z))
    return half_sum + half_difference, y_angle, half_sum - half_difference
