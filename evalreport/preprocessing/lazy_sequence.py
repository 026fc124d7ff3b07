"""A sequence that computes its items on access, for per-system arrays that would not all fit in memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

_CACHE_SIZE = 4


class LazySequence[Item](Sequence[Item]):
    """Calls `make_item(index)` on access and caches the most recently used items. Slicing is not supported."""

    def __init__(self, length: int, make_item: Callable[[int], Item]) -> None:
        self._indices = range(length)
        self._make_item = lru_cache(maxsize=_CACHE_SIZE)(make_item)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._make_item(self._indices[index])
