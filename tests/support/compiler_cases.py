"""Models and devices that the compiler's test files share."""

import dataclasses

import gqsim_cirq as gq

FUSE_LEVELS = ["none", "halves", "all"]
DEVICES = [
    ("willow_pink", None),
    ("weber", "sqrt_iswap"),
    ("rainbow", "sycamore"),
    ("line", "cz"),
    ("grid", "sqrt_iswap"),
    ("all_to_all", "cz"),
    ("line", "sycamore"),
    ("ionq", None),
    ("aqt", None),
]


def make_untied_similarity(qubit_count, layer_count, method="overlap", m=None):
    left, right = (gq.QAOAEmbedding(qubit_count, layer_count) for _ in range(2))
    return gq.Similarity(left, right, method, m)


def simulate_native_circuit(model, weights, xa, xb):
    """Simulates the compiled circuit. A noiseless `estimate` would simulate the logical one."""
    inputs = model.similarity.build_inputs(weights, xa, xb)
    # Without `quaternions`, the simulator evaluates the emitted exponents.
    template = dataclasses.replace(model.template, quaternions={})
    return gq.BatchSimulator().compute_expectations(
        template, inputs, model.similarity.scorer.observable
    )
