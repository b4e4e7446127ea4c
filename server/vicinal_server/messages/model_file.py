"""The file that one version is exported to, and imported from.

It has 8 magic bytes; then frames, each behind its length as 8 little-endian bytes: a JSON header, the manifest, and
the segments; then the SHA-256 of all that came before.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from vicinal.errors import InvalidArgument
from vicinal_models.core.errors import DamagedModel, NewerFormat
from vicinal_models.core.state import SEGMENT_BYTES, digest
from vicinal_models.serving.model import Model
from vicinal_models.serving.warming import warm_up
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.stored_rows import batches_of

FORMAT = 1
_SIGNATURE = b"VICINAL"
MAGIC = _SIGNATURE + bytes([FORMAT])

_FRAME_LENGTH = struct.Struct("<Q")
_CHECKSUM_BYTES = 32


class Header(BaseModel):
    """What the exporting registry knew the version as."""

    name: str
    version: int
    tags: dict[str, str]


class FileContent(NamedTuple):
    header: Header
    manifest: Manifest
    # By their digests.
    segments: dict[str, bytes]


def write(header: Header, manifest: bytes, segments: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the file in pieces, so that only one segment is in memory at a time."""
    checksum = hashlib.sha256(MAGIC)
    yield MAGIC
    for frame in chain([header.model_dump_json().encode(), manifest], segments):
        piece = _FRAME_LENGTH.pack(len(frame)) + frame
        checksum.update(piece)
        yield piece
    yield checksum.digest()


def check_start(data: bytes | bytearray) -> None:
    """Refuse a file by its first bytes, if it is no model file or has a newer format."""
    if len(data) < len(MAGIC) or not data.startswith(_SIGNATURE):
        raise InvalidArgument("This is not a Vicinal model file, and was not read. `vicinal export` writes one.")
    file_format = data[len(_SIGNATURE)]
    if file_format > FORMAT:
        raise InvalidArgument(
            f"The file has format {file_format}, which is newer than this Vicinal's {FORMAT}. Upgrade Vicinal."
        )


def read(data: bytearray) -> FileContent:
    """Return a file's content, once it has been loaded as a model and has answered. This empties `data`."""
    check_start(data)
    if hashlib.sha256(memoryview(data)[:-_CHECKSUM_BYTES]).digest() != data[-_CHECKSUM_BYTES:]:
        raise InvalidArgument("The file fails its checksum: it is damaged or cut short. Copy or export it again.")
    try:
        frames = list(_split_frames(memoryview(data)[len(MAGIC) : -_CHECKSUM_BYTES]))
        data.clear()
        content = _parse_frames(frames)
        warm_up(Model.load(content.manifest, content.segments.__getitem__))
    except ValidationError:
        raise InvalidArgument("The file is inconsistent: its header cannot be read.") from None
    except DamagedModel as error:
        raise InvalidArgument(f"The file is inconsistent: {error}.") from None
    except NewerFormat as error:
        raise InvalidArgument(f"The file is newer than this Vicinal: {error}.") from None
    return content


def _split_frames(rest: memoryview) -> Iterator[bytes]:
    while rest:
        end = _FRAME_LENGTH.size
        if end <= len(rest):
            end += _FRAME_LENGTH.unpack_from(rest)[0]
        if end > len(rest):
            raise DamagedModel("a part of it runs past its end")
        yield bytes(rest[_FRAME_LENGTH.size : end])
        rest = rest[end:]


def _parse_frames(frames: list[bytes]) -> FileContent:
    if len(frames) < 2:
        raise DamagedModel("it has no manifest")
    header_frame, manifest_frame, *segment_frames = frames
    manifest = Manifest.parse(manifest_frame)
    header = Header.model_validate_json(header_frame)
    segments = {digest(frame): frame for frame in segment_frames if len(frame) <= SEGMENT_BYTES}
    if segments.keys() != manifest.state.digests():
        raise DamagedModel("its segments are not those that its manifest names")
    # The training's own rows are batch 0. Any other batch has the number of the version that added it.
    if manifest.record.lineage or not set(batches_of(manifest)) <= {0}:
        raise DamagedModel("it refers to other versions")
    return FileContent(header, manifest, segments)
