"""Converts Cirq sweeps to tables of angles."""

from collections.abc import Iterable, Mapping
from typing import Any

import cirq
import numpy as np

from gqsim_cirq.circuits.symbols import UnsupportedParameterError


def list_resolvers(params: cirq.Sweepable) -> list[cirq.ParamResolver]:
    """Equivalent to `list(cirq.to_resolvers(params))`, but faster for a single point."""
    point = params.param_dict if isinstance(params, cirq.ParamResolver) else params
    if isinstance(point, dict) and set(map(type, point)) <= {str} and _are_floats(point.values()):
        return [cirq.ParamResolver(dict(point))]
    return list(cirq.to_resolvers(params))


def build_angle_table(resolvers: list[cirq.ParamResolver], names: list[str]) -> np.ndarray:
    """Returns the real value of each symbol at each point, shape (resolvers, names)."""
    table = np.empty((len(resolvers), len(names)))
    for row, resolver in enumerate(resolvers):
        # Most sweeps map names to floats, which needs no call to the slow `value_of`.
        point: Mapping[Any, Any] = resolver.param_dict
        values = list(map(point.get, names))
        if not _are_floats(values):
            values = [_resolve_real_value(resolver, name, row) for name in names]
        table[row] = values
    return table


def _resolve_real_value(resolver: cirq.ParamResolver, name: str, point_index: int) -> float:
    message = f"Point {point_index} of the sweep gives no real number for {name}."
    try:
        value = complex(resolver.value_of(name))
    except TypeError:
        raise ValueError(message) from None
    if value.imag:
        raise UnsupportedParameterError(message)
    return value.real


def _are_floats(values: Iterable[object]) -> bool:
    return set(map(type, values)) <= {float, np.float64}
