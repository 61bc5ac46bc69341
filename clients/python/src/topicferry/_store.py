"""Where a filter notes what was handled."""

import threading
from collections import OrderedDict
from typing import Protocol, TypeVar

_V = TypeVar("_V")


class Store(Protocol):
    """Remembers which records were handled. Any object with these two methods will do, if threads may share it."""

    def seen(self, record_id: str, /) -> bool:
        """Tell whether the ID was marked. Raise if that is not known."""
        ...

    def mark(self, record_id: str, /) -> None:
        """Note that the record with the ID was handled. Raise if that fails."""
        ...


class MemoryStore:
    """A `Store` of the last `capacity` IDs, for one process and until that ends."""

    def __init__(self, capacity: int = 200_000) -> None:
        if not isinstance(capacity, int) or capacity < 1:
            raise ValueError(f"the capacity is {capacity!r}; give the number of IDs to remember, at least 1")
        self._capacity = capacity
        self._lock = threading.Lock()
        self._ids: OrderedDict[str, None] = OrderedDict()

    def seen(self, record_id: str, /) -> bool:
        """Tell whether the ID is among the last that were marked."""
        with self._lock:
            return record_id in self._ids

    def mark(self, record_id: str, /) -> None:
        """Note the ID. A full store forgets its oldest."""
        with self._lock:
            remember(self._ids, record_id, None, self._capacity)


def remember(recent: OrderedDict[str, _V], key: str, value: _V, capacity: int) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > capacity:
        recent.popitem(last=False)
