"""The keys, in memory, and the calls that manage them. The first key turns authentication on, for good."""

import os
import re
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from vicinal.errors import FailedPrecondition, InvalidArgument, ResourceExhausted, Unauthenticated
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import new_token
from vicinal_server.access.permissions import PERMISSIONS, Caller
from vicinal_server.core.refs import check_name, check_text
from vicinal_server.messages import incoming, outgoing
from vicinal_server.registry import keys
from vicinal_server.registry.database import Database
from vicinal_server.serving.routes import POLL_SECONDS

MAX_KEYS = 10_000
MAX_MODELS_IN_SCOPE = 100

_is_token = re.compile(r"[!-~]{32,256}").fullmatch


class Keyring:
    """With `required`, nobody gets in while there are no keys, as after restoring an old backup."""

    def __init__(self, database: Database, required: bool) -> None:
        self._database, self._lock = database, threading.Lock()
        self._summary: tuple[Any, ...] = (0,)
        self._by_digest: dict[str, Caller] = {}
        self._by_header: dict[str, Caller] = {}
        self._anyone = Caller("", ["admin"])
        self._anyone.revoked = required
        self.poll()

    @property
    def has_keys(self) -> bool:
        return bool(self._summary[0])

    def caller(self, authorization: str) -> Caller:
        if not self._anyone.revoked:
            return self._anyone
        if caller := self._by_header.get(authorization):
            return caller
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated(
                "This server needs a key. Give it as `token` (VICINAL_TOKEN), or as `authorization: Bearer KEY`."
            )
        if (caller := self._by_digest.get(keys.digest(token))) is None:
            raise Unauthenticated("The key is not known, or has been revoked.")
        self._by_header[authorization] = caller
        return caller

    def poll(self) -> None:
        with self._lock, self._database.read() as connection:
            if (summary := keys.summary(connection)) == self._summary:
                return
            known = self._by_digest
            live = {
                key.digest: known.get(key.digest) or Caller(key.label, key.permissions.split(), key.models.split())
                for key in keys.all_of(connection)
                if key.revoked is None
            }
            self._by_digest, self._by_header, self._summary = live, {}, summary
            self._anyone.revoked |= self.has_keys
            for digest in known.keys() - live.keys():
                known[digest].revoked = True

    def start_with(self, path: Path) -> None:
        """If there are no keys yet, the one in this file, which is made if need be, becomes the admin key."""
        if self.has_keys:
            return
        try:
            with (
                suppress(FileExistsError),
                os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file,
            ):
                print(new_token(), file=file)
            token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise FailedPrecondition(f"Cannot use {path} for the admin key: {error.strerror}.") from None
        self._add(api.CreateKeyRequest(label="admin", permissions=["admin"], token=token))

    def CreateKey(self, request: api.CreateKeyRequest) -> api.Key:
        request.token = request.token or new_token()
        reply = outgoing.from_key(self._add(request))
        # So that every replica knows it by the time it is used.
        time.sleep(2 * POLL_SECONDS)
        reply.token = request.token
        return reply

    def ListKeys(self, request: api.ListKeysRequest) -> api.ListKeysResponse:
        with self._database.read() as connection:
            return api.ListKeysResponse(keys=map(outgoing.from_key, keys.all_of(connection)))

    def RevokeKey(self, request: api.RevokeKeyRequest) -> api.Key:
        with self._database.write() as connection:
            key = keys.revoke(connection, check_text(request.id[:13], "A key's id"))
        self.poll()
        return outgoing.from_key(key)

    def _add(self, request: api.CreateKeyRequest) -> keys.Key:
        label = check_name(request.label, "a key's label")
        granted = sorted({incoming.one_of(each, PERMISSIONS, "permission") for each in request.permissions})
        if not _is_token(request.token):
            raise InvalidArgument("A key must have 32 to 256 printable ASCII characters, and no spaces.")
        if len(request.models) > MAX_MODELS_IN_SCOPE:
            raise InvalidArgument(f"A key may name at most {MAX_MODELS_IN_SCOPE} models. Use a pattern: team-*.")
        for pattern in request.models:
            check_name(pattern.replace("*", "x"), "a model's name, or a pattern such as team-*")
        with self._database.write() as connection:
            count = keys.summary(connection)[0]
            if not count and ("admin" not in granted or request.models):
                raise FailedPrecondition(
                    "The first key turns authentication on, so it must be an admin key for all models."
                )
            if count >= MAX_KEYS:
                raise ResourceExhausted(f"There are {count:,} keys, which is the limit.")
            key = keys.add(connection, request.token, label, granted, request.models)
        self.poll()
        return key
