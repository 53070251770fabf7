"""`BatchSimulator`: exact simulation of one parameterized circuit for a batch of inputs."""
