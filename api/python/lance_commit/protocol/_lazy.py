"""A cached attribute that takes no lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """As `functools.cached_property`, which in Python 3.11 holds one lock for all objects of the
    class, so that a thread that waits for one table would hold up those of every other. Two threads
    may both compute the value, and both get the first result."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: object = None) -> T:
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
