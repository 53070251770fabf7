"""`ResultCache`: the results that the clones of one estimator share."""

import collections
from collections.abc import Callable, Hashable
from typing import Any

_MAX_ENTRIES = 2**25


class ResultCache:
    """A least-recently-used cache, bounded by the total number of matrix entries."""

    def __init__(self) -> None:
        self._results: collections.OrderedDict[Hashable, tuple[Any, int]] = (
            collections.OrderedDict()
        )
        self._entry_count = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # Keys contain object addresses, which are not valid in another process.
        return type(self), ()

    def get_or_compute[Result](
        self, key: Hashable, entry_count: int, compute: Callable[[], Result]
    ) -> Result:
        """Returns the result for `key`, of size `entry_count`. The caller must not modify it."""
        if key in self._results:
            self._results.move_to_end(key)
            return self._results[key][0]
        result = compute()
        self._results[key] = result, entry_count
        self._entry_count += entry_count
        while self._entry_count > _MAX_ENTRIES and len(self._results) > 1:
            self._entry_count -= self._results.popitem(last=False)[1][1]
        return result
