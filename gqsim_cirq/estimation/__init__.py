"""Estimates of similarities from a sampler, with their uncertainty and error mitigation."""
