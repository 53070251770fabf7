"""Parameter sweeps: the grid, the task types, the log, the workers and the report."""
