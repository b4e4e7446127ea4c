"""This module does a job's work, in a worker: it reads the input, makes a model, and registers it in one commit."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from sqlalchemy import Connection

from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal_models.core.context import Context, Executor
from vicinal_models.storage.record import Manifest, pack_model
from vicinal_models.training.train import train
from vicinal_server.core.refs import Ref, check_name, check_tags, check_text
from vicinal_server.jobs import inputs
from vicinal_server.messages import incoming, model_file, outgoing, specs
from vicinal_server.registry import aliases, queue, removal, segments, versions
from vicinal_server.registry.database import Database
from vicinal_server.serving import updates
from vicinal_server.serving.cache import ModelCache

# This takes the fraction of the job that is done.
ProgressCallback = Callable[[float], None]

# A job has made this much progress once its input is read, and once its model is made. The rest is for storing it.
_PROGRESS_AFTER_READING = 0.1
_PROGRESS_AFTER_MAKING = 0.85


class _NewModel(NamedTuple):
    """This is a trained or imported model that is ready to be registered."""

    name: str
    manifest: Manifest
    # Its segments, by digest.
    contents: Mapping[str, bytes]
    tags: Mapping[str, str]
    # The alias to point at it, if any, and who asked for that.
    alias: str = ""
    actor: str = ""


def execute_job(
    database: Database, job_id: str, owner: str, report: ProgressCallback, cluster_address: str | None
) -> None:
    """Run a job and mark it as succeeded, unless the owner has lost it. A failure is raised, not recorded."""
    with database.read() as connection:
        job = queue.get(connection, job_id)
    if job.state != "running" or job.owner != owner:
        return
    if job.kind == "update":
        _add_rows(database, job)
        return
    model = _train(database, job, report, cluster_address) if job.kind == "train" else _import(database, job)
    report(_PROGRESS_AFTER_MAKING)
    _register(database, job, model)


def _train(database: Database, job: queue.Job, report: ProgressCallback, cluster_address: str | None) -> _NewModel:
    request = api.TrainRequest.FromString(job.request)
    with _open_executor(cluster_address) as executor:
        job_context = Context(request.seed, report, executor=executor)
        context = job_context.part(_PROGRESS_AFTER_READING, _PROGRESS_AFTER_MAKING)
        spec = incoming.to_training_spec(request)
        table = inputs.load_table(database, job.upload).table
        record, state = train(spec, table, context)
        # Packing the model copies its arrays, so the input's memory is freed first.
        del table
    record.spec = specs.to_stored(request, record)
    manifest, contents = pack_model(record, state)
    return _NewModel(request.name, manifest, contents, request.tags, request.alias, request.actor)


def _open_executor(cluster_address: str | None) -> AbstractContextManager[Executor]:
    if cluster_address is None:
        return nullcontext(Executor())
    # Dask is an optional dependency.
    from vicinal_server.jobs import cluster

    return cluster.connect(cluster_address)


def _import(database: Database, job: queue.Job) -> _NewModel:
    request = api.ImportModelRequest.FromString(job.request)
    header, manifest, contents = model_file.read(inputs.load_file(database, job.upload))
    try:
        # A record that cannot be sent to a client would break every listing that includes it.
        outgoing.from_record(manifest.record).SerializeToString()
    except TypeError, ValueError, RecursionError:
        raise InvalidArgument("The file is inconsistent: its record holds values that no training gives.") from None
    return _NewModel(check_name(request.name or header.name), manifest, contents, check_tags(header.tags))


def _register(database: Database, job: queue.Job, model: _NewModel) -> None:
    """Add a model as its name's next version, in the transaction that completes its job."""
    with segments.write_staged(database, model.name, model.contents) as connection:
        revision = versions.bump_revision(connection, model.name)
        version = versions.add(connection, model.name, model.manifest, model.contents)
        if model.tags:
            versions.set_tags(connection, model.name, version, model.tags)
        if model.alias:
            aliases.point(connection, Ref(model.name, alias=model.alias), version, model.actor)
        pruned = _complete_job(connection, job, model.name, version, revision)
    segments.sweep(database, model.name, pruned.digests)


def _add_rows(database: Database, job: queue.Job) -> None:
    """Derive a version with the uploaded rows added, and commit it in the transaction that completes its job."""
    request = api.AddRowsRequest.FromString(job.request)
    ref = Ref.parse(request.ref)
    table, has_names = inputs.load_table(database, job.upload)
    make_change = updates.adding(request, table, has_names)
    # A worker serves no predictions, so it needs a cache only to load the version, and gives it no budget.
    load_model = ModelCache(database, 0).get
    update = updates.Update(database, load_model, ref, make_change, check_text(request.actor, "`actor`"))

    def write() -> removal.DeletedVersions:
        with database.write() as connection:
            version, revision = update.commit(connection)
            return _complete_job(connection, job, ref.name, version, revision)

    pruned = update.apply(write)
    segments.sweep(database, ref.name, pruned.digests)


def _complete_job(
    connection: Connection, job: queue.Job, name: str, version: int, revision: int
) -> removal.DeletedVersions:
    """Apply the name's retention rule and mark the job as succeeded. Return what the rule deleted."""
    pruned = removal.prune(connection, name)
    queue.succeed(connection, job.id, job.owner, name, version, revision)
    return pruned
