"""A random generator whose copies, in any process, produce independent streams."""

import os
from typing import Any

import numpy as np

type Seed = int | np.random.SeedSequence | np.random.Generator | None

# The number of forks made by each ancestor of this process up to the fork that led here, and then
# by this process. Unlike a process id, it is the same in every run of a deterministic program.
_fork_counts = [0]


def _count_fork() -> None:
    _fork_counts[-1] += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=lambda: _fork_counts.append(0))


class RandomStream:
    """Holds a `np.random.Generator`, and gives each fork, pickle and deep copy a child generator.

    Child generators are a deterministic function of `seed` and of the order of the copies. Copying
    does not advance the original generator.
    """

    def __init__(self, seed: Seed) -> None:
        self._is_seeded = seed is not None
        self._set_generator(np.random.default_rng(seed))

    def get_generator(self) -> np.random.Generator:
        if len(_fork_counts) != self._fork_depth:
            first_fork, *later_forks = _fork_counts[self._fork_depth - 1 : -1]
            entropy = self._generator.integers(2**63, size=4).tolist()
            spawn_key = first_fork - self._fork_count, *later_forks
            seed = np.random.SeedSequence(entropy, spawn_key=spawn_key)
            self._set_generator(np.random.default_rng(seed))
        return self._generator

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomStream, (self._spawn_generator() if self._is_seeded else None,)

    def _spawn_generator(self) -> np.random.Generator:
        generator = self.get_generator()
        if isinstance(generator.bit_generator.seed_seq, np.random.SeedSequence):
            return generator.spawn(1)[0]
        # A generator made from a legacy `RandomState` cannot spawn, so it has to advance.
        return np.random.default_rng(generator.integers(2**63, size=4))

    def _set_generator(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self._fork_depth, self._fork_count = len(_fork_counts), _fork_counts[-1]
