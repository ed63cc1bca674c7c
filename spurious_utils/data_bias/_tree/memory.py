"""Remember what several paths need, within a fixed amount of memory."""

import hashlib
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

import numpy as np

# What Python itself spends on an entry, roughly.
_OVERHEAD = 1000


class Memory:
    """A mapping that forgets its least recently used entries once they fill ``capacity`` bytes."""

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: Hashable, value: object, size: int) -> None:
        self._free += self._entries.pop(key, (None, 0))[1]
        self._entries[key] = value, size + _OVERHEAD
        self._free -= size + _OVERHEAD
        while self._free < 0 and len(self._entries) > 1:
            self._free += self._entries.popitem(last=False)[1][1]


def fingerprint(array: np.ndarray) -> bytes:
    """Return a key for an array's contents. No two inputs with the same SHA-256 are known."""
    return hashlib.sha256(array.data).digest()
