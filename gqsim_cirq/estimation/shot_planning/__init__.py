"""Shot counts for a target precision, and adaptive allocation of shots."""
