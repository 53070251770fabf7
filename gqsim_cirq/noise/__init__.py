"""Noise sources, their configuration, and the `cirq.NoiseModel` that applies them to a device."""
