"""The model file, as `docs/model-format.md` describes it."""

import json
import os
import struct
import zlib
from pathlib import Path

from fastboost.model.model_data import ModelData
from fastboost.model.storage import contents
from fastboost.model.storage.migration import migrate

VERSION = 4
MAGIC = b"\x89FASTBOOST\r\n"
PREAMBLE = struct.Struct("<12sIQ")  # It has the magic bytes, the format, and the contents' uncompressed size.
CHECKSUM = struct.Struct("<I")
# Contents may decompress to at most MAX_EXPANSION times their size plus ALLOWANCE bytes, so that a small file cannot
# claim much memory.
MAX_EXPANSION = 32
ALLOWANCE = 2**20


class ModelFileError(ValueError):
    """A model file is damaged, is in another format, or was written by a newer release.

    Examples
    --------
    >>> import fastboost as fb
    >>> issubclass(fb.ModelFileError, ValueError)
    True
    """


def encode(data: ModelData) -> bytes:
    """Return the bytes of the model's file."""
    header, body = contents.take_apart(data)
    text = json.dumps(header, separators=(",", ":")).encode() + b"\n"
    # The arrays' bytes repeat only in runs, and looking for nothing else is quicker and gives a smaller file.
    stream = zlib.compressobj(4, strategy=zlib.Z_RLE if len(body) > 20 * len(text) else zlib.Z_DEFAULT_STRATEGY)
    compressed = stream.compress(plain := text + body) + stream.flush()
    if not _may_expand(len(compressed), len(plain)):
        compressed = zlib.compress(plain, level=0)
    content = PREAMBLE.pack(MAGIC, VERSION, len(plain)) + compressed
    return content + CHECKSUM.pack(zlib.crc32(content))


def decode(content: bytes) -> ModelData:
    """Return the model in the bytes of a file, or raise `ModelFileError`."""
    if not content.startswith(MAGIC) or len(content) < PREAMBLE.size + CHECKSUM.size:
        raise ModelFileError("this is not a fastboost model file; for a rival's, use from_xgboost or the like")
    _, version, size = PREAMBLE.unpack_from(content)
    if version > VERSION:
        raise ModelFileError(f"this model has format {version}, newer than the {VERSION} known here: upgrade fastboost")
    body = memoryview(content)[: -CHECKSUM.size]
    if CHECKSUM.pack(zlib.crc32(body)) != content[-CHECKSUM.size :] or version < 1:
        raise ModelFileError("this model file is damaged or cut short: its checksum is wrong")
    try:
        header, arrays = _split(body[PREAMBLE.size :], size, version)
        return contents.put_together(*migrate(json.loads(header), arrays, version))
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, zlib.error) as error:
        raise ModelFileError(f"this model file is invalid: {error!s:.200}") from None


def _may_expand(n_compressed: int, n_plain: int) -> bool:
    """Return whether a reader accepts `n_compressed` bytes that decompress to `n_plain` bytes."""
    return 0 < n_plain <= MAX_EXPANSION * n_compressed + ALLOWANCE


def _split(body: memoryview, size: int, version: int) -> tuple[bytes, memoryview]:
    """Decompress `body`, and return the header's JSON text and the arrays' bytes.

    `size` is the uncompressed size. In format 1 nothing is compressed, and `size` is the length of the header.
    """
    if version == 1:
        return bytes(body[:size]), body[size:]
    if not _may_expand(len(body), size):
        raise ValueError(f"it claims to hold {size:,} bytes in {len(body):,}")
    stream = zlib.decompressobj()
    plain = stream.decompress(body, size)
    if len(plain) != size or not stream.eof or stream.unused_data:
        raise ValueError("its contents are not of their stated size")
    end = plain.index(b"\n")
    return plain[:end], memoryview(plain)[end + 1 :]


def read(path: str | os.PathLike[str]) -> ModelData:
    """Read and check a model file."""
    with Path(path).open("rb") as file:
        content = file.read(len(MAGIC))
        return decode(content + file.read() if content == MAGIC else content)
