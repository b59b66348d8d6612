"""A small least-recently-used cache that an object can hold without creating a reference cycle."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class RecentValues(Generic[Key, Value]):
    """Keeps the most recently used values. It is safe to share between threads.

    `functools.lru_cache` around a bound method would refer back to its owner, which then stays in memory until
    the cycle collector runs. This cache is given the function at each call, and does not keep it.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._values: OrderedDict[Key, Value] = OrderedDict()

    def get(self, key: Key, make: Callable[[Key], Value]) -> Value:
        """Returns the value cached for `key`, or else caches `make(key)`. No lock is held while `make` runs."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
        value = make(key)
        with self._lock:
            value = self._values.setdefault(key, value)
            if len(self._values) > self._capacity:
                self._values.popitem(last=False)
        return value
