"""A server on 127.0.0.1 for IonQ's API v0.4, written from https://docs.ionq.com/api-reference.

It simulates the documented "qis" gates with its own matrices, and shares no code with cirq-ionq.
"""

import http.server
import json
import re
import threading
import uuid

import numpy as np
from scipy import linalg

API_KEY = "mock-key"
_X, _Y, _Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
_GENERATORS = {"rx": _X, "ry": _Y, "rz": _Z, "xx": np.kron(_X, _X)}
# The generator and the angle in half turns. Global phases do not matter.
_FIXED_GATES = {
    "x": (_X, 1),
    "y": (_Y, 1),
    "z": (_Z, 1),
    "v": (_X, 0.5),
    "vi": (_X, -0.5),
    "s": (_Z, 0.5),
    "si": (_Z, -0.5),
    "t": (_Z, 0.25),
    "ti": (_Z, -0.25),
}


def compute_probabilities(program):
    """Returns the probability of each outcome, with qubit 0 as the least significant bit."""
    state = np.eye(1, 2 ** program["qubits"], dtype=complex).reshape([2] * program["qubits"])
    for gate in program["circuit"]:
        if gate["gate"] in _FIXED_GATES:
            generator, half_turns = _FIXED_GATES[gate["gate"]]
            angle = np.pi * half_turns
        else:
            generator, angle = _GENERATORS[gate["gate"]], gate["rotation"]
        axes = range(len(gate["targets"]))
        state = np.moveaxis(state, gate["targets"], axes)
        product = linalg.expm(-0.5j * angle * generator) @ state.reshape(len(generator), -1)
        state = np.moveaxis(product.reshape(state.shape), axes, gate["targets"])
    return np.abs(state.T.ravel()) ** 2


class IonqMock(http.server.HTTPServer):
    """Serves within a `with` block. `jobs` has each job's description and results, by id."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.jobs, self.rng = {}, np.random.default_rng(0)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error_info):
        self.shutdown()
        self.server_close()

    def create_job(self, request):
        program, shots = request["input"], int(request["shots"])
        if (request["type"], program["gateset"]) != ("ionq.circuit.v1", "qis"):
            raise ValueError("Unsupported job type or gate set")
        counts = self.rng.multinomial(shots, compute_probabilities(program))
        description = {
            "id": str(uuid.uuid4()),
            "status": "completed",
            "backend": request["backend"],
            "metadata": request["metadata"],
            "stats": {"qubits": program["qubits"]},
        }
        results = {str(outcome): counts[outcome] / shots for outcome in np.flatnonzero(counts)}
        self.jobs[description["id"]] = description, results
        return {"id": description["id"], "status": "submitted"}


class _RequestHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"apiKey {API_KEY}":
            return self.send_json(401, {"message": "Unauthorized"})
        if self.path != "/v0.4/jobs":
            return self.send_json(404, {"message": "Not found"})
        try:
            return self.send_json(201, self.server.create_job(request))
        except (KeyError, ValueError) as error:
            return self.send_json(400, {"message": repr(error)})

    def do_GET(self):
        match = re.fullmatch(r"/v0\.4/jobs/([\w-]+)(/results/probabilities)?", self.path)
        if match is None or match[1] not in self.server.jobs:
            return self.send_json(404, {"message": "Not found"})
        return self.send_json(200, self.server.jobs[match[1]][bool(match[2])])

    def send_json(self, status, content):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        pass
