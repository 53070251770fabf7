"""Compiles a logical circuit to a native one: lower, prune, route, fuse, schedule and place.

Every pass operates on expressions, so the circuit's structure never depends on the data. A wire is
a qubit index of the routed circuit; a placement maps each wire to a physical qubit.
"""
