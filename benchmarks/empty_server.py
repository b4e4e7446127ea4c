"""The floor for any Python gRPC service: a grpc.aio handler on uvloop that does nothing."""

import sys

import grpc
import uvloop


async def nothing(request, context):
    return b""


async def _serve(address, handler):
    server = grpc.aio.server()
    handlers = {"Call": grpc.unary_unary_rpc_method_handler(handler)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("empty.Empty", handlers)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


def serve(address, handler):
    uvloop.run(_serve(address, handler))


if __name__ == "__main__":
    serve(sys.argv[1], nothing)
