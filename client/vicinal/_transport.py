"""A transport carries requests to the service. This module has the interface, and the transport over gRPC.

The transport of `Client.local`, which calls the service within this process, is part of the server's package.
"""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import grpc
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2

from vicinal._cancellation import CURRENT_CANCELLATION, cancellable
from vicinal._security import Credentials
from vicinal.errors import (
    Cancelled,
    FailedPrecondition,
    InvalidArgument,
    Overloaded,
    Unavailable,
    VicinalError,
    error_for,
)
from vicinal.v1 import model_service_pb2 as api

_SERVICE = api.DESCRIPTOR.services_by_name["ModelService"]
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
]
_METHODS_WITHOUT_TIMEOUT = ("ImportModel", "AddRows")

# A client that has never reached a server gives up sooner, since its address is probably wrong.
_FIRST_CONTACT_SECONDS = 2.0
# A replica that has failed is passed over for this long.
_COOLDOWN_SECONDS = 1.0
# The pause between rounds of retries doubles with each failure, up to a limit.
_BASE_PAUSE_SECONDS = 0.01
_MAX_PAUSE_SECONDS = 0.5
_MAX_DOUBLINGS = 6

_HEALTH_TIMEOUT_SECONDS = 5
# A serialized HealthCheckResponse whose status is SERVING.
_SERVING = b"\x08\x01"


class ClientTransport(Protocol):
    """The interface between the client's calls and the service.

    Methods go by their names in the protos. A call may be repeated, so its streams are given as functions.
    """

    def call(self, method: str, request: Any) -> Any:
        """Send one request, and return its reply."""

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any:
        """Send a stream of requests, and return the one reply."""

    def receive[T](self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T:
        """Send one request, and return what `use` makes of the stream of replies."""

    def converse(self, method: str, requests: Iterator[Any]) -> Iterator[Any]:
        """Send a stream of requests, and yield the stream of replies."""

    def is_ready(self) -> bool:
        """Tell whether the service is ready for calls."""

    def close(self) -> None:
        """Release the connections. No call may follow."""


class _Replica:
    """The channel to one server, with a callable for each of the service's methods."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self.cooldown_end = 0.0
        self.methods: dict[str, Any] = {}
        for method in _SERVICE.methods:
            request_kind = "stream" if method.client_streaming else "unary"
            reply_kind = "stream" if method.server_streaming else "unary"
            make_callable = getattr(channel, f"{request_kind}_{reply_kind}")
            self.methods[method.name] = make_callable(
                f"/{_SERVICE.full_name}/{method.name}",
                GetMessageClass(method.input_type).SerializeToString,
                GetMessageClass(method.output_type).FromString,
                _registered_method=True,
            )


class GrpcTransport:
    """A transport that takes the replicas in turn, and retries on the others when one is unavailable.

    Every request is safe to repeat, since writes carry a request id.
    """

    def __init__(
        self, addresses: Sequence[str], credentials: Credentials, timeout: float | None, retry_seconds: float
    ) -> None:
        if not addresses or not all(map(_is_address, addresses)):
            raise InvalidArgument("Give the server's address as host:port, such as localhost:50051.")
        self._addresses = addresses
        self._is_encrypted = credentials.is_encrypted
        self._replicas = [_Replica(credentials.open_channel(address, _CHANNEL_OPTIONS)) for address in addresses]
        self._turns = itertools.count(random.randrange(len(addresses)))
        self._metadata = credentials.call_metadata()
        self._timeout = timeout
        self._retry_seconds = retry_seconds
        self._has_connected = False

    def call(self, method: str, request: Any) -> Any:
        timeout = None if method in _METHODS_WITHOUT_TIMEOUT else self._timeout
        # A blocking RPC is quicker, but cannot be cancelled. One that starts a job must end, to tell which job that is.
        if CURRENT_CANCELLATION.get() is None or method == "StartTraining":
            return self._retry(method, lambda rpc: rpc(request, timeout, self._metadata))
        return self._retry(method, lambda rpc: _wait_for(rpc.future(request, timeout, self._metadata)))

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any:
        return self._retry(method, lambda rpc: _wait_for(rpc.future(requests(), None, self._metadata)))

    def receive[T](self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T:
        def attempt(rpc: Any) -> T:
            replies = rpc(request, None, self._metadata)
            with cancellable(replies.cancel):
                return use(replies)

        return self._retry(method, attempt)

    def converse(self, method: str, requests: Iterator[Any]) -> Iterator[Any]:
        """Stream both ways. This is not retried, since the requests are gone once they are sent."""
        request_error: Exception | None = None

        def requests_until_error() -> Iterator[Any]:
            # gRPC reads the requests on a thread of its own, and would swallow their exception.
            nonlocal request_error
            try:
                yield from requests
            except Exception as error:
                request_error = error

        replies = self._next_replica().methods[method](requests_until_error(), None, self._metadata)
        try:
            with cancellable(replies.cancel):
                yield from replies
        except grpc.RpcError as error:
            raise self._translate_error(error) from None
        if request_error is not None:
            raise request_error

    def is_ready(self) -> bool:
        check_health: Any = self._next_replica().channel.unary_unary("/grpc.health.v1.Health/Check")
        try:
            reply = check_health(b"", timeout=_HEALTH_TIMEOUT_SECONDS)
        except grpc.RpcError:
            return False
        return bool(reply == _SERVING)

    def close(self) -> None:
        replicas = self._replicas
        self._replicas = []
        for replica in replicas:
            replica.channel.close()

    def _retry[T](self, method: str, attempt: Callable[[Any], T]) -> T:
        """Call `attempt` with one replica's method after another, until one answers or the time for retries is up."""
        cancellation = CURRENT_CANCELLATION.get()
        failures = 0
        first_failure_time = 0.0
        while True:
            if cancellation:
                cancellation.raise_if_cancelled()
            replica = self._next_replica()
            started = time.monotonic()
            try:
                result = attempt(replica.methods[method])
            except grpc.RpcError as error:
                if cancellation:
                    cancellation.raise_if_cancelled()
                failure = self._translate_error(error)
                # The status alone does not tell: CANCELLED is also how a job that was cancelled ends its call.
                if not isinstance(failure, Unavailable):
                    raise failure from None
            else:
                self._has_connected = True
                return result

            now = time.monotonic()
            replica.cooldown_end = now + _COOLDOWN_SECONDS
            # A job's stream that ran for long has not been failing all that time.
            if method == "WatchJob" and now - started > self._retry_seconds:
                failures = 0
            if failures == 0:
                first_failure_time = now
            failures += 1
            has_tried_every_replica = failures % len(self._addresses) == 0
            if has_tried_every_replica:
                if now - first_failure_time >= self._seconds_to_retry(failure):
                    raise failure
                sleep = cancellation.sleep if cancellation else time.sleep
                sleep(_backoff_seconds(failures))

    def _seconds_to_retry(self, failure: Unavailable) -> float:
        if isinstance(failure, Overloaded) and self._retry_seconds:
            return self._timeout or math.inf
        if self._has_connected:
            return self._retry_seconds
        return min(self._retry_seconds, _FIRST_CONTACT_SECONDS)

    def _next_replica(self) -> _Replica:
        """Return the next replica that has not failed lately or, if all have, the one that failed longest ago."""
        replicas = self._replicas
        if not replicas:
            raise FailedPrecondition("This client has been closed.")
        if len(replicas) == 1:
            return replicas[0]
        now = time.monotonic()
        available = [replica for replica in replicas if replica.cooldown_end <= now]
        if not available:
            return min(replicas, key=lambda replica: replica.cooldown_end)
        return available[next(self._turns) % len(available)]

    def _translate_error(self, error: grpc.RpcError) -> VicinalError:
        """Return the SDK's exception for a failed RPC."""
        message = error.details() or ""
        info = _find_error_info(error)
        if info is not None:
            self._has_connected = True
            if info.reason == "OVERLOADED":
                return Overloaded(message)
            row = int(info.metadata["row"]) if "row" in info.metadata else None
            return error_for(error.code().name, message, info.metadata.get("column"), row)
        if error.code() == grpc.StatusCode.CANCELLED:
            # A server that is stopping, or overloaded, cancels the calls that it has not begun.
            return Overloaded("The server turned the call away: it is overloaded, or stopping. Try again.")
        if error.code() == grpc.StatusCode.UNAVAILABLE:
            hint = "and do the certificates fit" if self._is_encrypted else "without TLS"
            return Unavailable(
                f"No Vicinal server answers at {', '.join(self._addresses)}. Is `vicinal serve` running, {hint}? "
                f"({error.details()})"
            )
        return error_for(error.code().name, message)


def _is_address(text: str) -> bool:
    is_url = text.startswith("http") and "://" in text
    return bool(text) and not is_url


def _wait_for(future: Any) -> Any:
    """Return the reply of an RPC in flight, which the current cancellation scope can end."""
    with cancellable(future.cancel):
        try:
            return future.result()
        except grpc.FutureCancelledError:
            raise Cancelled("The call was cancelled.") from None


def _backoff_seconds(failures: int) -> float:
    """Return an exponential backoff, with jitter so that clients do not all come back at once."""
    pause = min(_MAX_PAUSE_SECONDS, _BASE_PAUSE_SECONDS * 2 ** min(failures, _MAX_DOUBLINGS))
    return pause * random.uniform(0.5, 1)


def _find_error_info(error: grpc.RpcError) -> Any:
    """Return the `ErrorInfo` that a Vicinal server attaches to its errors, or None if gRPC itself failed the call."""
    trailers: Any = error.trailing_metadata() or ()
    for key, value in trailers:
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                info = error_details_pb2.ErrorInfo()
                if detail.Unpack(info):
                    return info
    return None
