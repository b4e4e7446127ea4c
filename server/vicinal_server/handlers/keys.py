"""The handlers that manage API keys."""

import time

from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import new_token
from vicinal_server.core.refs import check_text
from vicinal_server.handlers.backend import Backend
from vicinal_server.messages import outgoing
from vicinal_server.registry import keys
from vicinal_server.serving.routes import POLL_SECONDS

_KEY_ID_LENGTH = 12


def create_key(backend: Backend, request: api.CreateKeyRequest) -> api.Key:
    """Make a key. This reply is the only one that has its token."""
    token = request.token or new_token()
    reply = outgoing.from_key(backend.keyring.add(token, request.label, request.permissions, request.models))
    # Every replica must know the key by the time that it is used.
    time.sleep(2 * POLL_SECONDS)
    reply.token = token
    return reply


def list_keys(backend: Backend, request: api.ListKeysRequest) -> api.ListKeysResponse:
    with backend.database.read() as connection:
        return api.ListKeysResponse(keys=map(outgoing.from_key, keys.list_all(connection)))


def revoke_key(backend: Backend, request: api.RevokeKeyRequest) -> api.Key:
    # A caller may send a token by mistake, and no error may quote it whole. One more character keeps it from matching.
    key_id = check_text(request.id[: _KEY_ID_LENGTH + 1], "A key's id")
    return outgoing.from_key(backend.keyring.revoke(key_id))
