"""The API keys, in memory, so that authentication waits for no SQL. The first key turns it on, for good."""

import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vicinal.errors import FailedPrecondition, InvalidArgument, ResourceExhausted, Unauthenticated
from vicinal.wire.names import new_token
from vicinal_server.access.permissions import ADMIN, PERMISSIONS, Caller
from vicinal_server.core.refs import check_name
from vicinal_server.messages.incoming import one_of
from vicinal_server.registry import keys
from vicinal_server.registry.database import Database

MAX_KEYS = 10_000
MAX_MODELS_IN_SCOPE = 100

_TOKEN = re.compile(r"[!-~]{32,256}")
_OWNER_ONLY_FILE_MODE = 0o600


class Keyring:
    """The keys of one registry. With `required`, nobody gets in while there are none, as after restoring a backup."""

    def __init__(self, database: Database, required: bool) -> None:
        self._database = database
        self._lock = threading.Lock()
        # The number of keys, and then figures that change whenever any key does.
        self._summary: tuple[Any, ...] = (0,)
        self._by_digest: dict[str, Caller] = {}
        # This spares a known key its hashing.
        self._by_header: dict[str, Caller] = {}
        # Everyone is this caller until there are keys. Then it is revoked, which ends its streams.
        self._anonymous = Caller("", [ADMIN])
        self._anonymous.is_revoked = required
        self.poll()

    @property
    def has_keys(self) -> bool:
        return bool(self._summary[0])

    def authenticate(self, authorization: str) -> Caller:
        """Return the caller who sent this `authorization` header."""
        if not self._anonymous.is_revoked:
            return self._anonymous
        if caller := self._by_header.get(authorization):
            return caller
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated(
                "This server needs a key. Give it as `token` (VICINAL_TOKEN), or as `authorization: Bearer KEY`."
            )
        caller = self._by_digest.get(keys.digest(token))
        if caller is None:
            raise Unauthenticated("The key is not known, or has been revoked.")
        self._by_header[authorization] = caller
        return caller

    def poll(self) -> None:
        """Learn of the keys that any replica has made or revoked."""
        with self._lock, self._database.read() as connection:
            summary = keys.summary(connection)
            if summary == self._summary:
                return
            previous = self._by_digest
            valid = {
                key.digest: previous.get(key.digest) or Caller(key.label, key.permissions.split(), key.models.split())
                for key in keys.list_all(connection)
                if key.revoked is None
            }
            self._by_digest = valid
            self._by_header = {}
            self._summary = summary
            if self.has_keys:
                self._anonymous.is_revoked = True
            for digest in previous.keys() - valid.keys():
                previous[digest].is_revoked = True

    def add(self, token: str, label: str, permissions: Sequence[str], models: Sequence[str] = ()) -> keys.Key:
        """Check a new key, and store it."""
        check_name(label, "a key's label")
        granted = sorted({one_of(permission, PERMISSIONS, "permission") for permission in permissions})
        if not _TOKEN.fullmatch(token):
            raise InvalidArgument("A key must have 32 to 256 printable ASCII characters, and no spaces.")
        _check_scope(models)
        with self._database.write() as connection:
            count = keys.summary(connection)[0]
            if count == 0 and (ADMIN not in granted or models):
                raise FailedPrecondition(
                    "The first key turns authentication on, so it must be an admin key for all models."
                )
            if count >= MAX_KEYS:
                raise ResourceExhausted(f"There are {count:,} keys, which is the limit.")
            key = keys.add(connection, token, label, granted, models)
        self.poll()
        return key

    def revoke(self, key_id: str) -> keys.Key:
        """Revoke a key. This replica refuses it at once, and the others at their next poll."""
        with self._database.write() as connection:
            key = keys.revoke(connection, key_id)
        self.poll()
        return key

    def ensure_admin_key(self, path: Path) -> None:
        """If there are no keys yet, make the token in this file the admin key. A missing file gets a new token."""
        if self.has_keys:
            return
        try:
            with suppress(FileExistsError):
                _write_new_token(path)
            token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise FailedPrecondition(f"Cannot use {path} for the admin key: {error.strerror}.") from None
        self.add(token, "admin", [ADMIN])


def _check_scope(models: Sequence[str]) -> None:
    if len(models) > MAX_MODELS_IN_SCOPE:
        raise InvalidArgument(f"A key may name at most {MAX_MODELS_IN_SCOPE} models. Use a pattern: team-*.")
    for pattern in models:
        check_name(pattern.replace("*", "x"), "a model's name, or a pattern such as team-*")


def _write_new_token(path: Path) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _OWNER_ONLY_FILE_MODE)
    with os.fdopen(descriptor, "w") as file:
        print(new_token(), file=file)
