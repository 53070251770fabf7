"""Batched tensor contractions, independent of qubits and gates."""
