"""The rules of access that go beyond a method's permission: which requests a key may send, and what it may see."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vicinal.errors import NotFound, PermissionDenied
from vicinal.v1 import model_service_pb2 as api
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_server.access.permissions import PROMOTE, ROWS, Caller
from vicinal_server.handlers.backend import Backend
from vicinal_server.handlers.jobs import get_job

# Returns the page that a listing's request asks for, with everybody's models on it.
FetchPage = Callable[[Any], Any]

# A request's field that names a model must have one of these names, or a scoped key would pass it unchecked.
_REF_FIELDS = ("ref", "name", "model_name", "against")
# The details that a training or an update adds, whatever the algorithm. None can reveal a training row.
_COMMON_DETAILS = {"added", "removed", "index", "candidates", "leaderboard", "selected_features"}


def refs_in(request: Any) -> list[str]:
    """Return the references to models that a request has."""
    values = (getattr(request, field, "") for field in _REF_FIELDS)
    return [value for value in values if value]


def check_training_alias(backend: Backend, caller: Caller, request: api.TrainRequest) -> None:
    """Require `promote` for a training that moves an alias."""
    if request.alias:
        caller.require(PROMOTE, "Training with `alias`")


def check_update_alias(backend: Backend, caller: Caller, request: api.AddRowsRequest | api.RemoveRowsRequest) -> None:
    """Require `promote` for an update through an alias, since the alias moves to the new version."""
    if "@" in request.ref:
        caller.require(PROMOTE, "Updating through an alias")


def check_import_name(backend: Backend, caller: Caller, request: api.ImportModelRequest) -> None:
    """Make a scoped key name its import, since the name in the file could be any."""
    if caller.is_scoped and not request.name:
        raise PermissionDenied("This key is for some models only, so it must give the import's `name`.")


def check_job_in_scope(backend: Backend, caller: Caller, request: api.JobRequest) -> None:
    """Hide the jobs of other models from a scoped key."""
    if caller.is_scoped and not caller.covers(get_job(backend, request).name):
        raise NotFound("There is no such job among this key's models.")


def check_key_is_unscoped(backend: Backend, caller: Caller, request: Any) -> None:
    """Keep a scoped key from managing keys, by which it could widen its own scope."""
    if caller.is_scoped:
        raise PermissionDenied("Only a key for all models can manage keys.")


def scoped_page_of_models(caller: Caller, request: api.ListModelsRequest, fetch: FetchPage) -> api.ListModelsResponse:
    page = _next_page_in_scope(caller, request, fetch, "models")
    if page.next_page_token:
        # The token named the page's last version, which may be someone else's.
        last = page.models[-1]
        page.next_page_token = f"{last.name}:{last.version}"
    return page


def scoped_page_of_jobs(caller: Caller, request: api.ListJobsRequest, fetch: FetchPage) -> api.ListJobsResponse:
    return _next_page_in_scope(caller, request, fetch, "jobs")


def redact(caller: Caller, reply: Any) -> None:
    """Remove from a reply the details that could reveal training rows, unless the caller may see those."""
    if ROWS in caller.permissions:
        return
    for model in _models_in(reply):
        algorithm = ALGORITHMS.get(model.algorithm)
        shown = _COMMON_DETAILS.union(algorithm.details_without_rows if algorithm else ())
        for name in set(model.details) - shown:
            del model.details[name]


@contextmanager
def hiding_suggestions(caller: Caller) -> Iterator[None]:
    """Cut "Did you mean ...?" from a scoped key's `NotFound`, since it could name someone else's model."""
    try:
        yield
    except NotFound as error:
        if not caller.is_scoped:
            raise
        message, _, _ = str(error).partition(" Did you mean")
        raise NotFound(message) from None


def _next_page_in_scope(caller: Caller, request: Any, fetch: FetchPage, field: str) -> Any:
    """Return the first page that has any of the caller's entries in its `field`, or else the last, with only those."""
    while True:
        page = fetch(request)
        entries = getattr(page, field)
        for index in reversed(range(len(entries))):
            if not caller.covers(entries[index].name):
                del entries[index]
        if entries or not page.next_page_token:
            return page
        request.page_token = page.next_page_token


def _models_in(reply: Any) -> Sequence[api.Model]:
    if isinstance(reply, api.Model):
        return [reply]
    if isinstance(reply, api.Job):
        return [reply.model]
    if isinstance(reply, api.ListModelsResponse):
        return reply.models
    return []
