"""Error mitigation from sampler results alone."""
