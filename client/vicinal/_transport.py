"""How a request reaches the service: over gRPC, with retries and failover, or within this process."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2

from vicinal._cancelling import CANCELLATION, in_flight
from vicinal._security import Security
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

T = TypeVar("T")

_SERVICE = api.DESCRIPTOR.services_by_name["ModelService"]
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
]
# A server that is stopping, or overloaded, cancels calls that it has not begun.
_PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
_FIRST_CONTACT_SECONDS = 2.0
_REST_SECONDS = 1.0
# A HealthCheckResponse whose status is SERVING.
_SERVING = b"\x08\x01"


class Transport(Protocol):
    """Methods go by their names in the protos. A call may be repeated, so streams are given as functions."""

    def call(self, method: str, request: Any) -> Any: ...

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any: ...

    def receive(self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T: ...

    def converse(self, method: str, requests: Iterator[Any]) -> Iterator[Any]: ...

    def is_ready(self) -> bool: ...

    def close(self) -> None: ...


class _Replica:
    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        self.resting_until = 0.0
        self.methods: dict[str, Any] = {}
        for method in _SERVICE.methods:
            kind = "_".join(
                "stream" if is_stream else "unary" for is_stream in (method.client_streaming, method.server_streaming)
            )
            self.methods[method.name] = getattr(self.channel, kind)(
                f"/{_SERVICE.full_name}/{method.name}",
                GetMessageClass(method.input_type).SerializeToString,
                GetMessageClass(method.output_type).FromString,
                _registered_method=True,
            )


def _result(rpc: Any) -> Any:
    with in_flight(rpc.cancel):
        try:
            return rpc.result()
        except grpc.FutureCancelledError:
            raise Cancelled("The call was cancelled.") from None


class Remote:
    """Takes the replicas in turn. Every request is safe to repeat, since writes carry a request id."""

    def __init__(self, addresses: Sequence[str], security: Security, timeout: float | None, patience: float) -> None:
        if not addresses or any(
            not address or (address.startswith("http") and "://" in address) for address in addresses
        ):
            raise InvalidArgument("Give the server's address as host:port, such as localhost:50051.")
        self._addresses, self._is_encrypted = addresses, security.is_encrypted
        self._replicas = [_Replica(security.channel(address, _OPTIONS)) for address in addresses]
        self._turns = itertools.count(random.randrange(len(addresses)))
        self._metadata = security.metadata()
        self._timeout, self._patience = timeout, patience
        self._has_connected = False

    def call(self, method: str, request: Any) -> Any:
        timeout = None if method in ("ImportModel", "AddRows") else self._timeout
        # A blocking RPC is quicker, but cannot be cancelled. One that starts a job must end, to tell which job that is.
        if CANCELLATION.get() is None or method == "StartTraining":
            return self._retrying(method, lambda rpc: rpc(request, timeout, self._metadata))
        return self._retrying(method, lambda rpc: _result(rpc.future(request, timeout, self._metadata)))

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any:
        return self._retrying(method, lambda rpc: _result(rpc.future(requests(), None, self._metadata)))

    def receive(self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T:
        def attempt(rpc: Any) -> T:
            replies = rpc(request, None, self._metadata)
            with in_flight(replies.cancel):
                return use(replies)

        return self._retrying(method, attempt)

    def converse(self, method: str, requests: Iterator[Any]) -> Iterator[Any]:
        """It is not retried, since its requests are gone once sent."""
        faults: list[Exception] = []

        def sent() -> Iterator[Any]:
            try:
                yield from requests
            except Exception as error:
                faults.append(error)

        replies = self._next_replica().methods[method](sent(), None, self._metadata)
        try:
            with in_flight(replies.cancel):
                yield from replies
        except grpc.RpcError as error:
            raise self._translated(error) from None
        for fault in faults:
            raise fault

    def is_ready(self) -> bool:
        check: Any = self._next_replica().channel.unary_unary("/grpc.health.v1.Health/Check")
        try:
            reply = check(b"", timeout=5)
        except grpc.RpcError:
            return False
        return bool(reply == _SERVING)

    def close(self) -> None:
        replicas, self._replicas = self._replicas, []
        for replica in replicas:
            replica.channel.close()

    def _retrying(self, method: str, attempt: Callable[[Any], T]) -> T:
        failures, first_failure, cancellation = 0, 0.0, CANCELLATION.get()
        while True:
            if cancellation:
                cancellation.check()
            replica, started = self._next_replica(), time.monotonic()
            try:
                result = attempt(replica.methods[method])
            except grpc.RpcError as error:
                if cancellation:
                    cancellation.check()
                failure = self._translated(error)
                # The status alone does not tell: CANCELLED is also how a job that was cancelled ends its call.
                if not isinstance(failure, Unavailable):
                    raise failure from None
            else:
                self._has_connected = True
                return result
            now = time.monotonic()
            replica.resting_until = now + _REST_SECONDS
            # A job's stream that ran for long has not been failing all that time.
            if not failures or (method == "WatchJob" and now - started > self._patience):
                failures, first_failure = 0, now
            failures += 1
            if failures % len(self._addresses) == 0:
                patience = self._patience if self._has_connected else min(self._patience, _FIRST_CONTACT_SECONDS)
                if isinstance(failure, Overloaded) and self._patience:
                    patience = self._timeout or math.inf
                if now - first_failure >= patience:
                    raise failure
                pause = cancellation.check if cancellation else time.sleep
                pause(min(0.5, 0.01 * 2 ** min(failures, 6)) * random.uniform(0.5, 1))

    def _next_replica(self) -> _Replica:
        replicas = self._replicas
        if not replicas:
            raise FailedPrecondition("This client has been closed.")
        if len(replicas) == 1:
            return replicas[0]
        now = time.monotonic()
        awake = [replica for replica in replicas if replica.resting_until <= now]
        if not awake:
            return min(replicas, key=lambda replica: replica.resting_until)
        return awake[next(self._turns) % len(awake)]

    def _translated(self, error: grpc.RpcError) -> VicinalError:
        trailers: Any = error.trailing_metadata() or ()
        for key, value in trailers:
            info = error_details_pb2.ErrorInfo()
            if key == "grpc-status-details-bin" and any(
                detail.Unpack(info) for detail in status_pb2.Status.FromString(value).details
            ):
                self._has_connected = True
                if info.reason == "OVERLOADED":
                    return Overloaded(error.details() or "")
                row = int(info.metadata["row"]) if "row" in info.metadata else None
                return error_for(error.code().name, error.details() or "", info.metadata.get("column"), row)
        if error.code() == grpc.StatusCode.CANCELLED:
            return Overloaded("The server turned the call away: it is overloaded, or stopping. Try again.")
        if error.code() in _PASSING:
            hint = "and do the certificates fit" if self._is_encrypted else "without TLS"
            return Unavailable(
                f"No Vicinal server answers at {', '.join(self._addresses)}. Is `vicinal serve` running, {hint}? "
                f"({error.details()})"
            )
        return error_for(error.code().name, error.details() or "")
