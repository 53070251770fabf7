"""Argument checks, configuration files, I/O, statistics, and HTML and plot helpers."""
