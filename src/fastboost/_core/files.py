"""Writing a file atomically."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is no regular file, or stands for one that is open, as /dev/stdout may."""
    is_open = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return bool(is_open) or (os.path.exists(path) and not os.path.isfile(path))


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` leads to, or raise OSError if no file could be saved there."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {os.fspath(path)!r}: its folder does not exist")
    if is_stream(path):
        raise OSError(f"cannot save to {os.fspath(path)!r}: it is not a regular file")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot save to {os.fspath(path)!r}: there is no permission to write in its folder")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block succeeds. A failure leaves any old file intact."""
    target = check_destination(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
