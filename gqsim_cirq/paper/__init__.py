"""The papers' figures. Each figure's computation, claims and plot are in one module."""
