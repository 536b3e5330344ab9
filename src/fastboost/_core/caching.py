"""Computing a value on first use, in ways that neither another thread nor a fork can leave stuck."""

import os
import threading
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# Hold this while building or changing what all threads share, such as a model's tables. A fork waits for it, since the
# child would otherwise inherit locks, this one or an import's, from a thread that it does not have.
FIRST_USE = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=FIRST_USE.acquire, after_in_parent=FIRST_USE.release, after_in_child=FIRST_USE.release)


class cached_property(Generic[T]):
    """A `functools.cached_property` without a lock. Threads that ask at the same time may each compute the value.

    In Python 3.11 the original holds one lock for all instances. Two Dask workers in one process would block each
    other in a property that runs a collective operation, and a forked child could wait for the lock forever.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self.compute.__name__, self.compute(instance))
        return value


class PickledByFields:
    """A base for a dataclass that is pickled without its cached properties, such as kernels, which cannot be."""

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, each.name) for each in fields(self))  # type: ignore[arg-type]


class Once(Generic[T]):
    """A function of no arguments that keeps the first result of `compute`, for all of a fit's jobs that ask for it."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute, self._lock, self._results = compute, threading.Lock(), list[T]()

    def __call__(self) -> T:
        with self._lock:
            if not self._results:
                self._results.append(self._compute())
        return self._results[0]

    @property
    def was_called(self) -> bool:
        """Whether the result has been computed."""
        return bool(self._results)


@cache
def import_late(name: str) -> ModuleType:
    """Import a module that is too slow to import with fastboost, and that a prediction may need."""
    with FIRST_USE:
        return import_module(name)
