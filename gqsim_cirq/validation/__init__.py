"""Statistical tests of a sampler against the predictions of a noise model."""
