"""Connects the Quantum Engine client to an `EngineEmulator` over gRPC on 127.0.0.1."""

import concurrent.futures
import functools
import re
import weakref
from typing import Any

import grpc
from cirq_google.cloud import quantum
from cirq_google.cloud.quantum_v1alpha1.services.quantum_engine_service import transports
from cirq_google.engine import engine_validator
from google.auth.credentials import AnonymousCredentials

from gqsim_cirq.backends.fingerprint import describe_noise
from gqsim_cirq.backends.quantum_engine.emulator import EngineEmulator, GrpcStatusError
from gqsim_cirq.backends.quantum_engine.processor_spec import ProcessorSpec
from gqsim_cirq.backends.quantum_engine.sampler import EngineSampler

_SERVICE_NAME = "google.cloud.quantum.v1alpha1.QuantumEngineService"
# Without a grace period, stopping the server makes the gRPC client log an error.
_SHUTDOWN_GRACE_SECONDS = 1.0


class _EmulatorServer:
    """Serves an emulator until `stop` is called or this object is garbage-collected."""

    def __init__(self, emulator: EngineEmulator) -> None:
        server, self.port = start_server(emulator)
        self.emulator = emulator
        self.stop = weakref.finalize(self, server.stop, _SHUTDOWN_GRACE_SECONDS)
        _SERVERS_BY_PORT[self.port] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is this object in this process, and None in any other."""
        return _find_server, (self.port,)


_SERVERS_BY_PORT = weakref.WeakValueDictionary[int, _EmulatorServer]()


def _find_server(port: int) -> _EmulatorServer | None:
    return _SERVERS_BY_PORT.get(port)


class EmulatorSampler(EngineSampler):
    """An `EngineSampler` for an emulator. It needs no account and no network.

    The server runs in this process until `close` is called or the sampler and its copies are
    garbage-collected. A copy in another process connects to the same server.

    Args:
        emulator: The emulator to serve.
        **options: Keyword arguments of `EngineSampler`.
    """

    def __init__(self, emulator: EngineEmulator, **options: Any) -> None:
        server = _EmulatorServer(emulator)
        self._server: _EmulatorServer | None = server
        device = emulator.snapshots[emulator.latest_snapshot_id].device
        name = re.sub(r"[^\w.-]", "_", device.name)
        service_args = make_loopback_args(server.port)
        super().__init__(name, project="rehearsal", service_args=service_args, **options)
        # Recordings store this text.
        self.source = f"Rehearsal of {name} ({device.gate}) with {describe_noise(emulator.noise)}"

    def pin_spec(self, spec: ProcessorSpec) -> None:
        """Also derives the emulator's noise from `spec`, the device that the run compiles for."""
        super().pin_spec(spec)
        if self._server is not None:
            self._server.emulator.set_noise_device(spec.device)

    def close(self) -> None:
        """Stops the server, if it runs in this process."""
        if self._server is not None:
            self._server.stop()


def start_server(emulator: EngineEmulator, port: int = 0) -> tuple[grpc.Server, int]:
    """Returns a running server and its port. RPCs that `emulator` lacks return UNIMPLEMENTED."""
    handlers = {name: _make_handler(emulator, name) for name in emulator.RPC_NAMES}
    server = grpc.server(
        concurrent.futures.ThreadPoolExecutor(16),
        handlers=[grpc.method_handlers_generic_handler(_SERVICE_NAME, handlers)],
        options=[
            ("grpc.max_receive_message_length", engine_validator.MAX_MESSAGE_SIZE),
            ("grpc.so_reuseport", 0),
        ],
    )
    port = server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    return server, port


def make_loopback_args(port: int) -> dict[str, Any]:
    """Returns the client's `service_args` for 127.0.0.1, without credentials or a proxy."""
    transport = functools.partial(_make_transport, port)
    return {"credentials": AnonymousCredentials(), "transport": transport}


def _make_transport(port: int, /, **_: Any) -> transports.QuantumEngineServiceGrpcAsyncIOTransport:
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    channel = grpc.aio.insecure_channel(f"127.0.0.1:{port}", options=options)
    return transports.QuantumEngineServiceGrpcAsyncIOTransport(channel=channel)


def get_method_name(rpc_name: str) -> str:
    """Converts "GetQuantumJob" to "get_quantum_job"."""
    return re.sub(r"(?<=.)(?=[A-Z])", "_", rpc_name).lower()


def _make_handler(emulator: EngineEmulator, rpc_name: str) -> grpc.RpcMethodHandler:
    method = getattr(emulator, get_method_name(rpc_name))

    def handle_request(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(request)
        except GrpcStatusError as error:
            return context.abort(*error.args)

    return grpc.unary_unary_rpc_method_handler(
        handle_request,
        request_deserializer=getattr(quantum, f"{rpc_name}Request").deserialize,
        response_serializer=lambda message: type(message).serialize(message),
    )
