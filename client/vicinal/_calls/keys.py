"""The calls that manage API keys."""

from collections.abc import Iterable

from vicinal._calls.base import ClientBase, as_list
from vicinal._records import Key, to_key
from vicinal._requests import build_request
from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import new_token


class KeyMixin(ClientBase):
    """The part of `Client` that manages API keys."""

    def create_key(self, label: str, permissions: str | Iterable[str], *, models: Iterable[str] | None = None) -> Key:
        """Make a new API key, and return it as a `Key`. Its secret `token` is returned only this once.

        A server's first key must have the "admin" permission, and making it turns authentication on.

        - `label` says who will hold the key.
        - `permissions` has any of "predict", "rows", "train", "promote" and "admin".
        - `models` limits the key to some model names, in which `*` stands for any text.
        """
        patterns = None if models is None else as_list(models)
        if patterns == []:
            raise InvalidArgument("`models` is empty. Name some, or leave it out to allow all.")
        message = build_request(
            api.CreateKeyRequest, label=label, permissions=as_list(permissions), models=patterns, token=new_token()
        )
        return to_key(self._transport.call("CreateKey", message))

    def list_keys(self) -> list[Key]:
        """Return a list of the keys, without their tokens."""
        return [to_key(key) for key in self._transport.call("ListKeys", api.ListKeysRequest()).keys]

    def revoke_key(self, id: str) -> Key:
        """Revoke the key that has this `id`, and return its `Key`. Every replica refuses it within a second."""
        return to_key(self._transport.call("RevokeKey", build_request(api.RevokeKeyRequest, id=id)))
