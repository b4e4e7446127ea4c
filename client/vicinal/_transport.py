"""How a request reaches the service: over gRPC, with retries and failover, or within this process."""

import itertools
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2

from vicinal.errors import FailedPrecondition, InvalidArgument, Unavailable, VicinalError, error_for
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


class Transport(Protocol):
    """Methods go by their names in the protos. A call may be repeated, so streams are given as functions."""

    def call(self, method: str, request: Any) -> Any: ...

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any: ...

    def receive(self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T: ...

    def close(self) -> None: ...


class _Replica:
    def __init__(self, address: str) -> None:
        self.channel = grpc.insecure_channel(address, _OPTIONS)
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


class Remote:
    """Takes the replicas in turn. Every request is safe to repeat, since writes carry a request id."""

    def __init__(self, addresses: Sequence[str], token: str | None, timeout: float | None, patience: float) -> None:
        if not addresses or any(
            not address or (address.startswith("http") and "://" in address) for address in addresses
        ):
            raise InvalidArgument("Give the server's address as host:port, such as localhost:50051.")
        if token and not all(re.match(r"(localhost|127(\.\d+){3}|\[::1\]):\d+$", each) for each in addresses):
            raise InvalidArgument("The connection is not encrypted, so a token is sent to this host only.")
        self._addresses = addresses
        self._replicas = [_Replica(address) for address in addresses]
        self._turns = itertools.count(random.randrange(len(addresses)))
        self._metadata = (("authorization", f"Bearer {token}"),) if token else None
        self._timeout, self._patience = timeout, patience
        self._has_connected = False

    def call(self, method: str, request: Any) -> Any:
        timeout = None if method in ("ImportModel", "AddRows") else self._timeout
        return self._retrying(method, lambda rpc: rpc(request, timeout, self._metadata))

    def send(self, method: str, requests: Callable[[], Iterator[Any]]) -> Any:
        return self._retrying(method, lambda rpc: rpc(requests(), None, self._metadata))

    def receive(self, method: str, request: Any, use: Callable[[Iterator[Any]], T]) -> T:
        def attempt(rpc: Any) -> T:
            replies = rpc(request, None, self._metadata)
            try:
                return use(replies)
            finally:
                replies.cancel()

        return self._retrying(method, attempt)

    def close(self) -> None:
        replicas, self._replicas = self._replicas, []
        for replica in replicas:
            replica.channel.close()

    def _retrying(self, method: str, attempt: Callable[[Any], T]) -> T:
        failures, first_failure = 0, 0.0
        while True:
            replica, started = self._next_replica(), time.monotonic()
            try:
                result = attempt(replica.methods[method])
            except grpc.RpcError as error:
                failure = self._translated(error)
                if error.code() not in _PASSING:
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
                if now - first_failure >= patience:
                    raise failure
                time.sleep(min(0.5, 0.01 * 2 ** min(failures, 6)) * random.uniform(0.5, 1))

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
                row = int(info.metadata["row"]) if "row" in info.metadata else None
                return error_for(error.code().name, error.details() or "", info.metadata.get("column"), row)
        if error.code() in _PASSING:
            return Unavailable(
                f"No Vicinal server answers at {', '.join(self._addresses)}. Is `vicinal serve` running? "
                f"({error.details()})"
            )
        return error_for(error.code().name, error.details() or "")
