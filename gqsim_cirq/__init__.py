"""Quantum similarity learning from finite shots, on device-native Cirq circuits."""

import lazy_loader

# The public names are listed in __init__.pyi. They load at first use, so that `gqsim --help` does
# not wait for Cirq.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
