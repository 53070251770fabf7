"""The schema of a device's TOML file."""

import itertools
from typing import Literal, Self

import cirq
import networkx as nx
import pydantic

from gqsim_cirq._utils.config import ConfigModel

MAX_DEVICE_QUBITS = 400
_COMMON_KEYS = {"description", "layout", "gate", "calibration"}
_GENERIC_KEYS = {"qubit_type", "one_qubit_gate", "one_qubit_ns", "two_qubit_ns", "measurement_ns"}
_REQUIRED_KEYS_BY_LAYOUT = {
    "google": {"processor"},
    "line": {"qubits"},
    "grid": {"rows", "columns"},
    "all_to_all": {"qubits"},
}


class DeviceConfig(ConfigModel):
    description: str = ""
    layout: Literal["google", "line", "grid", "all_to_all"]
    qubit_type: Literal["grid", "line"] = "grid"
    gate: Literal["cz", "sqrt_iswap", "sycamore", "ms"] = "cz"
    one_qubit_gate: Literal["phased_xz", "x", "phased_x"] = "phased_xz"
    processor: str | None = None
    qubits: pydantic.PositiveInt | None = None
    rows: pydantic.PositiveInt | None = None
    columns: pydantic.PositiveInt | None = None
    one_qubit_ns: pydantic.PositiveFloat = 25.0
    two_qubit_ns: pydantic.PositiveFloat = 42.0
    measurement_ns: pydantic.PositiveFloat = 600.0
    calibration: str | None = None

    @pydantic.model_validator(mode="after")
    def _check_layout_keys(self) -> Self:
        required_keys = _REQUIRED_KEYS_BY_LAYOUT[self.layout]
        allowed_keys = _COMMON_KEYS | required_keys | (set() if self.processor else _GENERIC_KEYS)
        if missing_keys := required_keys - self.model_fields_set:
            raise ValueError(f"layout {self.layout!r} needs {' and '.join(sorted(missing_keys))}.")
        if extra_keys := self.model_fields_set - allowed_keys:
            raise ValueError(f"layout {self.layout!r} takes no {' or '.join(sorted(extra_keys))}.")
        qubit_count = (self.qubits or 1) * (self.rows or 1) * (self.columns or 1)
        if qubit_count > MAX_DEVICE_QUBITS:
            raise ValueError(
                f"a device may have at most {MAX_DEVICE_QUBITS} qubits, not {qubit_count:,}."
            )
        return self

    def build_graph(self) -> nx.Graph[cirq.Qid]:
        """Returns the qubits and couplers of a line, grid or all-to-all layout."""
        qubits = cirq.GridQubit.rect(self.rows or 1, self.columns or self.qubits or 1)
        graph: nx.Graph[cirq.Qid] = nx.Graph()
        graph.add_nodes_from(qubits)
        graph.add_edges_from(
            (first, second)
            for first, second in itertools.combinations(qubits, 2)
            if self.layout == "all_to_all" or first.is_adjacent(second)
        )
        if self.qubit_type == "line":
            line_qubits = cirq.LineQubit.range(len(qubits))
            return nx.relabel_nodes(graph, dict(zip(qubits, line_qubits, strict=True)))
        return graph
