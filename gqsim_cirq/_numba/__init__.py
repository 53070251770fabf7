"""Batched expression evaluation and linear algebra, compiled with Numba. Independent of Cirq."""
