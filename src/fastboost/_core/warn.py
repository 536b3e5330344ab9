"""Warnings that point at the user's line of code, even when they arise on a Dask worker."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LIBRARIES = ("fastboost", "sklearn", "joblib", "contextlib")
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_deferred: ContextVar[list[tuple[str, type[Warning]]] | None] = ContextVar("deferred", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning, attributed to the nearest caller outside fastboost, scikit-learn and joblib.

    Inside `deferring_warnings` or `collecting_warnings`, it is added to their list instead.
    """
    if (deferred := _deferred.get()) is not None:
        deferred.append((message, category))
        return
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Collect this thread's `warn` messages in the yielded list, so that a worker can send them to the client."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


@contextmanager
def deferring_warnings(deferred: list[tuple[str, type[Warning]]]) -> Iterator[None]:
    """Append the arguments of `warn` to `deferred`, for a thread whose stack does not lead to the user's line."""
    token = _deferred.set(deferred)
    try:
        yield
    finally:
        _deferred.reset(token)
