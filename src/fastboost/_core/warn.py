"""Warnings that point at the user's line of code, even when they arise on another thread or on a Dask worker."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from fastboost.warnings import FastBoostWarning

_LIBRARIES = ("fastboost", "sklearn", "joblib", "contextlib")


def _issue(warning: FastBoostWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


_handler: ContextVar[Callable[[FastBoostWarning], None]] = ContextVar("handler", default=_issue)


def warn(warning: FastBoostWarning, *, private: Sequence[str] = ()) -> None:
    """Issue `warning`, attributed to the nearest caller outside fastboost, scikit-learn and joblib.

    `private` has the parts of its message that quote a row, which a recording leaves out.
    """
    if private:
        vars(warning)["private"] = private
    _handler.get()(warning)


@contextmanager
def handling_warnings(handle: Callable[[FastBoostWarning], None]) -> Iterator[None]:
    """Pass this thread's warnings to `handle` and do not issue them, as when the stack leads to no user's line."""
    token = _handler.set(handle)
    try:
        yield
    finally:
        _handler.reset(token)


@contextmanager
def recording_warnings() -> Iterator[list[str]]:
    """Issue this thread's warnings as usual, and also keep each distinct message in the yielded list."""
    messages, issue = list[str](), _handler.get()

    def record(warning: FastBoostWarning) -> None:
        message = str(warning)
        for part in getattr(warning, "private", ()):
            message = message.replace(part, "…")
        if message not in messages:
            messages.append(message)
        issue(warning)

    with handling_warnings(record):
        yield messages
