"""Parameterized Cirq circuits, and the internal gate set of the simulator and the compiler."""
