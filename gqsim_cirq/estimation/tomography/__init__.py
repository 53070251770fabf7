"""The methods that measure each object alone in Pauli bases: "tomography" and "projected"."""
