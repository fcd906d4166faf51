"""A cache of the last few decompressed pieces, which neighbouring chunks share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any


class Recent:
    """Keeps ``size`` values. Threads that ask for the same one compute it once."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._slots: dict[Hashable, tuple[threading.Lock, list[Any]]] = {}

    def get(self, key: Hashable, compute: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            lock, value = self._slots[key] = self._slots.pop(key, (threading.Lock(), []))
            if len(self._slots) > self._size:
                del self._slots[next(iter(self._slots))]
        with lock:
            if not value:
                value.append(compute(*arguments))
            return value[0]
