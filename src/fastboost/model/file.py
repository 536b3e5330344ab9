"""The model file, as `docs/model-format.md` describes it."""

import json
import os
import secrets
import shutil
import struct
import zlib
from pathlib import Path

from fastboost.model import contents
from fastboost.model.model_data import ModelData

VERSION = 2
MAGIC = b"\x89FASTBOOST\r\n"
PREAMBLE = struct.Struct("<12sIQ")  # the magic, the version, the header's length
CHECKSUM = struct.Struct("<I")


class ModelFileError(ValueError):
    """A model file is damaged, foreign, or from a newer release.

    Examples
    --------
    >>> import fastboost as fb
    >>> issubclass(fb.ModelFileError, ValueError)
    True
    """


def encode(data: ModelData) -> bytes:
    """Return the bytes of the model's file."""
    header, arrays = contents.take_apart(data)
    text = json.dumps(header, separators=(",", ":")).encode()
    content = PREAMBLE.pack(MAGIC, VERSION, len(text)) + text + contents.join(arrays)
    return content + CHECKSUM.pack(zlib.crc32(content))


def decode(content: bytes) -> ModelData:
    """Return the model in the bytes of a file, or raise `ModelFileError`."""
    if not content.startswith(MAGIC) or len(content) < PREAMBLE.size + CHECKSUM.size:
        raise ModelFileError("this is not a fastboost model file; for a rival's, use from_xgboost or from_lightgbm")
    _, version, header_size = PREAMBLE.unpack_from(content)
    if version > VERSION:
        raise ModelFileError(f"this model has format {version}, newer than the {VERSION} known here: upgrade fastboost")
    body = memoryview(content)[: -CHECKSUM.size]
    if CHECKSUM.pack(zlib.crc32(body)) != content[-CHECKSUM.size :] or version < 1:
        raise ModelFileError("this model file is damaged or cut short: its checksum is wrong")
    try:
        header = json.loads(bytes(body[PREAMBLE.size :][:header_size]))
        return contents.put_together(header, body[PREAMBLE.size :][header_size:], version)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"this model file is invalid: {error!s:.200}") from None


def write(data: ModelData, path: str | os.PathLike[str]) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    content, target = encode(data), Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {os.fspath(path)!r}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save to {os.fspath(path)!r}: it is not a regular file")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> ModelData:
    """Read and check a model file."""
    with Path(path).open("rb") as file:
        content = file.read(len(MAGIC))
        return decode(content + file.read() if content == MAGIC else content)
