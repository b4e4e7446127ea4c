"""The handlers that describe, export, tag and delete versions, and the one that lists the algorithms."""

from collections.abc import Iterator

from sqlalchemy import Connection

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import optional
from vicinal_models.core.state import checked_segment
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.stored_rows import ReadSegment, flattened
from vicinal_models.training.offered import offers
from vicinal_server.core.refs import MAX_NAME_BYTES, MAX_VERSION, Ref, check_name, check_tags, check_text, page_number
from vicinal_server.handlers.backend import Backend
from vicinal_server.handlers.changes import actor_of, commit_change
from vicinal_server.messages import model_file, outgoing
from vicinal_server.registry import removal, requests, versions
from vicinal_server.registry.database import Database

_DEFAULT_PAGE_SIZE = 100
_MAX_PAGE_SIZE = 1000
_FILE_PART_BYTES = 2**20


def list_algorithms(backend: Backend, request: api.ListAlgorithmsRequest) -> api.ListAlgorithmsResponse:
    return api.ListAlgorithmsResponse(algorithms=map(outgoing.from_algorithm, offers().values()))


def get_model(backend: Backend, request: api.GetModelRequest) -> api.Model:
    with backend.database.read() as connection:
        return outgoing.from_entry(versions.entry(connection, Ref.parse(request.ref)))


def list_models(backend: Backend, request: api.ListModelsRequest) -> api.ListModelsResponse:
    """List a page of versions. A page's token is the reference of the last version before it."""
    filters = {
        "name": check_name(request.name) if request.name else "",
        "algorithm": check_text(request.algorithm, "`algorithm`"),
        "task": check_text(request.task, "`task`"),
    }
    after = _parse_page_token(request.page_token) if request.page_token else None
    page_size = min(request.page_size or _DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE)
    with backend.database.read() as connection:
        entries, last = versions.page(connection, filters, check_tags(request.tags), after, page_size)
    token = "" if last is None else str(last)
    return api.ListModelsResponse(models=map(outgoing.from_entry, entries), next_page_token=token)


def export_model(backend: Backend, request: api.GetModelRequest) -> Iterator[api.FilePart]:
    """Yield a version's model file in parts."""
    with backend.database.read() as connection:
        entry = versions.entry(connection, Ref.parse(request.ref))
    stored = entry.stored
    header = model_file.Header(name=stored.name, version=stored.version, tags=entry.tags)
    manifest, read = _self_contained(backend.database, stored)
    segments = (checked_segment(read(digest), digest) for digest in sorted(manifest.state.digests()))
    with versions.translated_read_errors(stored.name, stored.version):
        for piece in model_file.write(header, manifest.to_bytes(), segments):
            for start in range(0, len(piece), _FILE_PART_BYTES):
                yield api.FilePart(data=piece[start : start + _FILE_PART_BYTES])


def set_tags(backend: Backend, request: api.SetTagsRequest) -> api.Model:
    ref = Ref.parse(request.ref)

    def write_tags(connection: Connection) -> int:
        version, _ = versions.resolve(connection, ref)
        versions.set_tags(connection, ref.name, version, request.tags, request.remove)
        return version

    version = requests.write_once(backend.database, request, write_tags)
    return get_model(backend, api.GetModelRequest(ref=str(Ref(ref.name, version))))


def delete_model(backend: Backend, request: api.DeleteModelRequest) -> api.Deleted:
    ref = Ref.parse(request.ref)
    names_one_version = ref.version is not None
    if ref.alias or request.all == names_one_version:
        raise InvalidArgument(
            f"To delete one version, name it by number, as in {ref.name}:1. "
            f"To delete all of them, give the bare name {ref.name} and `all`."
        )

    def delete(connection: Connection) -> removal.DeletedVersions:
        # This raises if there is no such version.
        versions.resolve(connection, ref)
        return removal.delete(connection, ref.name, ref.version, request.force, actor_of(request))

    change = commit_change(backend, request, ref.name, delete)
    return api.Deleted(versions=change.removed_versions, revision=change.revision)


def set_retention(backend: Backend, request: api.SetRetentionRequest) -> api.Deleted:
    name = check_name(request.name)
    keep_last = optional(request, "keep_last")
    if keep_last is not None and keep_last < 1:
        raise InvalidArgument(f"`keep_last` is {keep_last}, but must be at least 1. Leave it out to keep all.")

    def write_rule(connection: Connection) -> None:
        # This raises if there is no such model.
        versions.resolve(connection, Ref(name))
        removal.set_retention(connection, name, keep_last)

    change = commit_change(backend, request, name, write_rule)
    return api.Deleted(versions=change.removed_versions, revision=change.revision)


def _parse_page_token(token: str) -> Ref:
    name, _, version = token.rpartition(":")
    check_text(name, "`page_token`", MAX_NAME_BYTES)
    if not version:
        raise InvalidArgument("`page_token` is not one that this server gave out.")
    return Ref(name, min(page_number(version), MAX_VERSION))


def _self_contained(database: Database, stored: versions.StoredVersion) -> tuple[Manifest, ReadSegment]:
    """Return a version's manifest and a reader of its segments, in a form that refers to no other version."""
    manifest = stored.manifest()
    if manifest.record.lineage is None:
        return manifest, versions.segment_reader(database, stored)
    ref = Ref(stored.name, stored.version)
    flat_manifest, segments = versions.use_stored(database, ref, lambda _, current, read: flattened(current, read))
    return flat_manifest, segments.__getitem__
