"""The one way from a caller's request to its handler, whatever the transport."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from vicinal_server.access.permissions import Caller
from vicinal_server.handlers.backend import Backend
from vicinal_server.handlers.model_rpc import ModelRpc
from vicinal_server.service import audit
from vicinal_server.service.authorization import hiding_suggestions, redact, refs_in
from vicinal_server.service.methods import Audit, Method
from vicinal_server.serving.loaded_model import LoadedModel


class Dispatcher:
    """It checks each call by the table of methods, runs its handler, and redacts the reply."""

    def __init__(self, backend: Backend, *, logs_changes: bool) -> None:
        self._backend = backend
        self._routes = backend.routes
        self._logs_changes = logs_changes

    def dispatch(self, caller: Caller, method: Method, request: Any, peer: str = "") -> Any:
        """Return the reply to a request, on this thread. `peer` is the caller's address, for the alias history.

        Where the proto has a stream, `request` is an iterable or the result is an iterator. The exception is a stream
        of `ModelRpc` requests, which is dispatched one message at a time.
        """
        handler = method.handler
        if isinstance(handler, ModelRpc):
            # Nearly always the model is in memory, and peeking first spares a call.
            loaded = self.peek_model(caller, method, request) or self.find_model(caller, method, request)
            return handler.answer(request, loaded)

        caller.require(method.permission, method.name)
        if method.streams_requests:
            request = (self._authorize(caller, method, message, peer) for message in request)
        else:
            self._authorize(caller, method, request, peer)
        run = partial(handler, self._backend)
        with hiding_suggestions(caller):
            if caller.is_scoped and method.scoped_page is not None:
                reply = method.scoped_page(caller, request, run)
            else:
                reply = run(request)
        if method.streams_replies:
            return _guard_replies(caller, method, reply)
        redact(caller, reply)
        # It is logged here and now, since a change stands even if its caller has gone.
        if method.audit is not Audit.NONE and self._logs_changes:
            audit.log_change(caller, method.name, request, reply)
        return reply

    def find_model(self, caller: Caller, method: Method, request: Any) -> LoadedModel:
        """Check a `ModelRpc` request, and return its model, loading it if need be.

        This is the first half of `dispatch`. A server takes the halves apart, to choose a thread in between.
        """
        loaded = self.peek_model(caller, method, request)
        if loaded is not None:
            return loaded
        assert isinstance(method.handler, ModelRpc)
        ref, _ = method.handler.ref_of(request)
        with hiding_suggestions(caller):
            return self._routes.look_up(ref)

    def peek_model(self, caller: Caller, method: Method, request: Any) -> LoadedModel | None:
        """Do what `find_model` does, but return None where that would wait. It is fit for the event loop."""
        rpc = method.handler
        assert isinstance(rpc, ModelRpc)
        caller.require(method.permission, method.name)
        if method.check is not None:
            method.check(self._backend, caller, request)
        ref, min_revision = rpc.ref_of(request)
        if caller.is_scoped:
            caller.require_model(ref)
        return self._routes.peek(ref, min_revision)

    def _authorize(self, caller: Caller, method: Method, request: Any, peer: str) -> Any:
        """Check one message, and return it signed. The key is checked again, since it may be revoked mid-stream."""
        caller.require(method.permission, method.name)
        if method.check is not None:
            method.check(self._backend, caller, request)
        for ref in refs_in(request):
            caller.require_model(ref)
        audit.sign(caller, request, peer)
        return request


def _guard_replies(caller: Caller, method: Method, replies: Iterator[Any]) -> Iterator[Any]:
    """Yield a stream's replies, redacted, for as long as the caller's key is valid."""
    with hiding_suggestions(caller):
        for reply in replies:
            caller.require(method.permission, method.name)
            redact(caller, reply)
            yield reply
