"""The service as one caller may use it: requests are checked, and replies hold only what it may see."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from vicinal.errors import NotFound
from vicinal.v1 import model_service_pb2 as api
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_server.access.permissions import Caller

# The details that a training or an update adds, whatever the algorithm. None can reveal a training row.
_COMMON_DETAILS = {"added", "removed", "index", "candidates", "leaderboard", "selected_features"}


class Guard:
    def __init__(self, calls: Mapping[str, Callable[[Any], Any]], caller: Caller, method: str, peer: str) -> None:
        self._calls, self._caller, self._method, self._peer = calls, caller, method, peer

    def checked(self, request: Any) -> Any:
        caller = self._caller
        caller.check_method(self._method)
        caller.check_request(self._method, request)
        names_job = caller.is_scoped and isinstance(request, api.JobRequest)
        if names_job and not caller.covers(self._calls["GetJob"](request).name):
            raise NotFound("There is no such job among this key's models.")
        if hasattr(request, "actor"):
            # The key's label comes first, since only that is proven.
            claimed = request.actor or self._peer[:128]
            signed = f"{caller.label} ({claimed})".encode()[:128].decode(errors="ignore")
            request.actor = signed if caller.label else claimed
        return request

    def call(self, request: Any) -> Any:
        """`request` has been `checked`; or is a stream of those."""
        with discreetly(self._caller):
            reply = self._calls[self._method](request)
            if self._caller.is_scoped and self._method in ("ListModels", "ListJobs"):
                reply = self._within_scope(request, reply)
        return self._censored(reply)

    def stream(self, request: Any) -> Iterator[Any]:
        with discreetly(self._caller):
            for reply in self._calls[self._method](self.checked(request)):
                self._caller.check_method(self._method)
                yield self._censored(reply)

    def _within_scope(self, request: Any, page: Any) -> Any:
        while True:
            entries = page.models if self._method == "ListModels" else page.jobs
            for place in reversed(range(len(entries))):
                if not self._caller.covers(entries[place].name):
                    del entries[place]
            if entries or not page.next_page_token:
                break
            request.page_token = page.next_page_token
            page = self._calls[self._method](request)
        if page.next_page_token and self._method == "ListModels":
            # The token names the page's last version, which may be someone else's.
            page.next_page_token = f"{entries[-1].name}:{entries[-1].version}"
        return page

    def _censored(self, reply: Any) -> Any:
        if "rows" not in self._caller.permissions:
            for model in _models_in(reply):
                algorithm = ALGORITHMS.get(model.algorithm)
                shown = _COMMON_DETAILS.union(algorithm.details_without_rows if algorithm else ())
                for name in set(model.details) - shown:
                    del model.details[name]
        return reply


@contextmanager
def discreetly(caller: Caller) -> Iterator[None]:
    """A hint at a similar name could name a model that is not the caller's."""
    try:
        yield
    except NotFound as error:
        raise (NotFound(str(error).partition(" Did you mean")[0]) if caller.is_scoped else error) from None


def _models_in(reply: Any) -> list[api.Model]:
    if isinstance(reply, api.Job):
        return [reply.model]
    if isinstance(reply, api.ListModelsResponse):
        return list(reply.models)
    return [reply] if isinstance(reply, api.Model) else []
