"""A version as one file.

It is 8 magic bytes; then frames, each behind its length as 8 little-endian bytes: a JSON header, the
manifest, and the segments; then the SHA-256 of all that came before.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from itertools import chain

from pydantic import BaseModel, ValidationError

from vicinal.errors import InvalidArgument
from vicinal_models.core.errors import DamagedModel, NewerFormat
from vicinal_models.core.state import SEGMENT_BYTES, digest
from vicinal_models.serving.model import Model
from vicinal_models.serving.warming import warm_up
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.stored_rows import batches_of

FORMAT = 1
MAGIC = b"VICINAL" + bytes([FORMAT])

_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = 32


class Header(BaseModel):
    name: str
    version: int
    tags: dict[str, str]


def write(header: Header, manifest: bytes, segments: Iterable[bytes]) -> Iterator[bytes]:
    checksum = hashlib.sha256()
    frames = chain([header.model_dump_json().encode(), manifest], segments)
    for piece in chain([MAGIC], (_LENGTH.pack(len(frame)) + frame for frame in frames)):
        checksum.update(piece)
        yield piece
    yield checksum.digest()


def check_start(data: bytes | bytearray) -> None:
    if data[:7] != MAGIC[:7] or len(data) < len(MAGIC):
        raise InvalidArgument("This is not a Vicinal model file, and was not read. `vicinal export` writes one.")
    if data[7] > FORMAT:
        raise InvalidArgument(
            f"The file has format {data[7]}, which is newer than this Vicinal's {FORMAT}. Upgrade Vicinal."
        )


def read(data: bytearray) -> tuple[Header, Manifest, dict[str, bytes]]:
    """The file's content, once it has been loaded as a model and has answered. This empties `data`."""
    check_start(data)
    if hashlib.sha256(memoryview(data)[:-_CHECKSUM_BYTES]).digest() != data[-_CHECKSUM_BYTES:]:
        raise InvalidArgument("The file fails its checksum: it is damaged or cut short. Copy or export it again.")
    try:
        frames = list(_frames(memoryview(data)[len(MAGIC) : -_CHECKSUM_BYTES]))
        data.clear()
        if len(frames) < 2:
            raise DamagedModel("it has no manifest")
        manifest = Manifest.parse(frames[1])
        header = Header.model_validate_json(frames[0])
        segments = {digest(frame): frame for frame in frames[2:] if len(frame) <= SEGMENT_BYTES}
        if segments.keys() != manifest.state.digests():
            raise DamagedModel("its segments are not those that its manifest names")
        if manifest.record.lineage or not set(batches_of(manifest)) <= {0}:
            raise DamagedModel("it refers to other versions")
        warm_up(Model.load(manifest, segments.__getitem__))
    except ValidationError:
        raise InvalidArgument("The file is inconsistent: its header cannot be read.") from None
    except DamagedModel as error:
        raise InvalidArgument(f"The file is inconsistent: {error}.") from None
    except NewerFormat as error:
        raise InvalidArgument(f"The file is newer than this Vicinal: {error}.") from None
    return header, manifest, segments


def _frames(rest: memoryview) -> Iterator[bytes]:
    while rest:
        if len(rest) < _LENGTH.size or (end := _LENGTH.size + _LENGTH.unpack_from(rest)[0]) > len(rest):
            raise DamagedModel("a part of it runs past its end")
        yield bytes(rest[_LENGTH.size : end])
        rest = rest[end:]
