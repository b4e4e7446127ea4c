"""Ending a call with the gRPC status for an error."""

import asyncio
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2

from vicinal.errors import Cancelled, Overloaded, Unavailable, VicinalError
from vicinal_models.compute.pacing import Stopped
from vicinal_server.core.failures import for_caller
from vicinal_server.monitoring.calls import CallRecord


async def abort(call: CallRecord, context: Any, error: BaseException) -> NoReturn:
    """Record why a call failed, and tell its caller, unless that has gone."""
    if not isinstance(error, Exception) or context.cancelled() or context.done():
        call.failure = Cancelled("The caller gave up.")
        raise asyncio.CancelledError
    if isinstance(error, Stopped):
        error = Unavailable("This call waited for the work of another, whose caller gave up. Try again.")
    failure = for_caller(error)
    call.failure = failure
    code = grpc.StatusCode[failure.code]
    trailers = (("grpc-status-details-bin", _rich_status(code, failure).SerializeToString()),)
    await context.abort(code, str(failure), trailers)
    raise AssertionError("abort raises")


def _rich_status(code: grpc.StatusCode, failure: VicinalError) -> Any:
    """Return a `google.rpc.Status` whose `ErrorInfo` has the reason, and any column and row that are at fault."""
    location = {}
    if failure.column is not None:
        location["column"] = failure.column
    if failure.row is not None:
        location["row"] = str(failure.row)
    reason = "OVERLOADED" if isinstance(failure, Overloaded) else failure.code
    code_number, _ = code.value
    status = status_pb2.Status(code=code_number, message=str(failure))
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="vicinal", metadata=location))
    return status
