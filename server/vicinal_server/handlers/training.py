"""The handlers that make a version by a job, from a table or a model file, and Upload, which brings them large ones."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from vicinal.errors import InvalidArgument, ResourceExhausted, VicinalError
from vicinal.support.settings import MIB
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import expanded_bytes
from vicinal_server.core.refs import check_name, check_tags, check_text
from vicinal_server.handlers import jobs
from vicinal_server.handlers.backend import Backend
from vicinal_server.messages import incoming, model_file
from vicinal_server.registry import queue, uploads
from vicinal_server.registry.database import Database


def train(backend: Backend, request: api.TrainRequest) -> api.Model:
    """Queue a training, and wait for its version."""
    return jobs.wait_for_model(backend, start_training(backend, request).id)


def start_training(backend: Backend, request: api.TrainRequest) -> api.Job:
    """Check all that can be checked without reading the rows, and queue the training."""
    if not request.WhichOneof("data"):
        raise InvalidArgument("Send the rows as `table`, or name an upload as `upload_id`.")
    try:
        _check_training(request)
    except Exception:
        # The rows of a refused training do not stay in the database.
        _discard_upload(backend.database, request.upload_id)
        raise
    return jobs.enqueue(backend, "train", request.name, request)


def import_model(backend: Backend, request: api.ImportModelRequest) -> api.Model:
    """Queue the import of an uploaded model file, and wait for its version."""
    if request.name:
        check_name(request.name)
    job = jobs.enqueue(backend, "import", request.name, request)
    return jobs.wait_for_model(backend, job.id)


def upload(backend: Backend, parts: Iterable[api.UploadRequest]) -> api.UploadResponse:
    """Store a table or a model file for a later call. It is refused at once if the job queue is full."""
    with backend.database.read() as connection:
        queue.check_capacity(connection)
    serialized_parts = _serialize_within_limit(parts, backend.settings.upload_bytes)
    return api.UploadResponse(upload_id=uploads.receive(backend.database, serialized_parts))


def _check_training(request: api.TrainRequest) -> None:
    check_name(request.name)
    check_tags(request.tags)
    check_text(request.actor, "`actor`")
    if request.alias:
        check_name(request.alias, "an alias")
    incoming.to_training_spec(request).check()


def _discard_upload(database: Database, upload_id: str) -> None:
    """Delete an upload, unless it does not exist or a job has taken it."""
    if not upload_id:
        return
    with suppress(VicinalError):
        check_text(upload_id, "`upload_id`")
        with database.write() as connection:
            uploads.take(connection, upload_id)
        uploads.discard(database, upload_id)


def _serialize_within_limit(parts: Iterable[api.UploadRequest], max_bytes: int) -> Iterator[bytes]:
    """Yield each part's bytes, until the upload proves too large as declared, as sent, or as it would be in memory."""
    total_bytes = 0
    for index, part in enumerate(parts):
        if index == 0 and part.HasField("file"):
            model_file.check_start(part.file)
        data = part.SerializeToString()
        bytes_in_memory = expanded_bytes(part.table) if part.HasField("table") else 0
        total_bytes += max(len(data), bytes_in_memory)
        if max(total_bytes, part.total_bytes) > max_bytes:
            raise ResourceExhausted(
                f"An upload may have at most {max_bytes // MIB:,} MB, as sent and at 8 bytes a cell. "
                "Send less, or raise the server's --upload-mb."
            )
        yield data
