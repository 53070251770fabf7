"""A processor's configuration in Quantum Engine's terms: its key, device and metrics."""

import base64
import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any, Self

import cirq_google
import proto
from cirq_google.api import v2
from cirq_google.cloud import quantum

from gqsim_cirq.devices import Device


@dataclasses.dataclass(frozen=True)
class ConfigKey:
    """Selects a device configuration by alias, and by either a snapshot or an automation run.

    A snapshot is immutable. A run refers to its latest snapshot. Empty fields mean the default.
    """

    alias: str = ""
    run: str = ""
    snapshot_id: str = ""

    @classmethod
    def from_string(cls, text: str) -> Self:
        """Parses NAME, NAME@RUN or NAME@snapshot:ID."""
        match = re.fullmatch(r"([\w.-]+)(?:@(?:snapshot:([^/@]+)|([\w.-]+)))?", text)
        if match is None:
            raise ValueError(f"config must be NAME, NAME@RUN or NAME@snapshot:ID, not {text!r}.")
        alias, snapshot_id, run = match.groups("")
        return cls(alias, run, snapshot_id)

    @classmethod
    def from_proto(cls, key: quantum.DeviceConfigKey) -> Self:
        return cls(key.config_alias, key.run, key.snapshot_id)

    def __str__(self) -> str:
        revision = f"snapshot:{self.snapshot_id}" if self.snapshot_id else self.run
        return f"{self.alias}@{revision}" if revision else self.alias


class ExecutionStatusExtension(proto.Message):
    """Field 7 of the service's `ExecutionStatus`, which cirq-google declares only from 1.8 on.

    Protocol buffers preserve undeclared fields, so a serialized status parses as this message.
    """

    device_config_key = proto.Field(proto.MESSAGE, number=7, message=quantum.DeviceConfigKey)


@dataclasses.dataclass(frozen=True)
class ProcessorSpec:
    """One configuration of a processor, as the service sends it.

    Attributes:
        name: The processor's id.
        specification: Its qubits, couplers and gates.
        metrics: Its calibration.
        config_key: The configuration's NAME@snapshot:ID, or "" if it is unknown.
    """

    name: str
    specification: v2.device_pb2.DeviceSpecification
    metrics: v2.metrics_pb2.MetricsSnapshot
    config_key: str = ""

    @classmethod
    def from_bytes(
        cls, name: str, specification: bytes, metrics: bytes, config_key: str = ""
    ) -> Self:
        """Builds a spec from the two serialized protocol buffers."""
        return cls(
            name,
            v2.device_pb2.DeviceSpecification.FromString(specification),
            v2.metrics_pb2.MetricsSnapshot.FromString(metrics),
            config_key,
        )

    @classmethod
    def from_json_dict(cls, content: Mapping[str, Any]) -> Self:
        """Inverts `to_json_dict`. Version 1 recordings have no "config_key"."""
        specification, metrics = (
            base64.b64decode(content[k]) for k in ("specification", "metrics")
        )
        return cls.from_bytes(
            content["name"], specification, metrics, content.get("config_key", "")
        )

    def to_json_dict(self) -> dict[str, str]:
        """Returns the content of a recording's device.json."""
        return {
            "name": self.name,
            "specification": base64.b64encode(self.specification.SerializeToString()).decode(),
            "metrics": base64.b64encode(self.metrics.SerializeToString()).decode(),
            "config_key": self.config_key,
        }

    @functools.cached_property
    def device(self) -> Device:
        grid_device = cirq_google.GridDevice.from_proto(self.specification)
        return Device.from_google(self.name, grid_device, cirq_google.Calibration(self.metrics))
