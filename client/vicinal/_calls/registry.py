"""The calls that read and change the registry, and its keys."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from vicinal._calls.base import Calls, Ref, text_of
from vicinal._records import AliasMove, Key, Model, to_key, to_model, to_move
from vicinal._requests import request, tag_texts
from vicinal._security import FilePath
from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import new_token

_FILE_PART_BYTES = 4 * 2**20


class RegistryCalls(Calls):
    def list_models(
        self,
        name: str | None = None,
        *,
        algorithm: str | None = None,
        task: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> list[Model]:
        """The versions that match every filter given, by name and then oldest first."""
        message = request(api.ListModelsRequest, name=name, algorithm=algorithm, task=task, tags=tag_texts(tags))
        return [to_model(model) for model in self._pages("ListModels", message, "models")]

    def delete_model(self, ref: Ref, *, all: bool = False, force: bool = False) -> list[int]:
        """Delete a fixed version or, with `all`, every version of a name. Returns the versions deleted.

        A version that an alias points at, or would roll back to, needs `force`.
        """
        message = request(api.DeleteModelRequest, ref=text_of(ref), all=all, force=force)
        return list(self._write("DeleteModel", message, message.ref).versions)

    def set_alias(self, ref: Ref, alias: str, *, expected: int | Ref | None = None, force: bool = False) -> AliasMove:
        """Point `alias` at a version, if it is now at version `expected` (0: if it does not exist).

        A move that would break the alias's callers, or drop its priors or costs, needs `force`.
        """
        message = request(api.SetAliasRequest, ref=text_of(ref), alias=alias, expected=_version(expected), force=force)
        return to_move(self._write("SetAlias", message, message.ref))

    def rollback(self, name: str, alias: str, *, expected: int | Ref | None = None) -> AliasMove:
        """Undo the alias's last move. Each further call goes one move further back."""
        message = request(api.AliasRequest, name=name, alias=alias, expected=_version(expected))
        return to_move(self._write("Rollback", message, name))

    def remove_alias(self, name: str, alias: str, *, expected: int | Ref | None = None) -> AliasMove:
        message = request(api.AliasRequest, name=name, alias=alias, expected=_version(expected))
        return to_move(self._write("RemoveAlias", message, name))

    def history(self, name: str, alias: str | None = None) -> list[AliasMove]:
        """Who moved which of a name's aliases, and when; oldest first."""
        message = request(api.HistoryRequest, name=name, alias=alias)
        return [to_move(move) for move in self._pages("History", message, "moves")]

    def set_tags(self, ref: Ref, tags: Mapping[str, str | None]) -> Model:
        """Add or change a version's tags. None removes one."""
        remove = [key for key, value in tags.items() if value is None]
        message = request(api.SetTagsRequest, ref=text_of(ref), tags=tag_texts(tags), remove=remove)
        return to_model(self._write("SetTags", message, message.ref))

    def set_retention(self, name: str, keep_last: int | None) -> list[int]:
        """Keep only the newest `keep_last` versions, and those that aliases need; None keeps all.

        Returns the versions that it deleted now.
        """
        message = request(api.SetRetentionRequest, name=name, keep_last=keep_last)
        return list(self._write("SetRetention", message, name).versions)

    def export_model(self, ref: Ref, path: FilePath) -> None:
        """Write one version to a file, which appears only once it is whole."""
        from vicinal.files.writing import whole_or_not_at_all

        def write(pieces: Iterator[api.FilePart]) -> None:
            with whole_or_not_at_all(path) as file:
                file.writelines(piece.data for piece in pieces)

        self._transport.receive("ExportModel", api.GetModelRequest(ref=text_of(ref)), write)

    def import_model(self, path: FilePath, name: str | None = None) -> Model:
        """Register an exported file as a new version of `name`, or of the name that it had."""
        message = request(api.ImportModelRequest, name=name)
        try:
            with Path(path).expanduser().open("rb") as file:

                def upload_part(index: int) -> api.UploadRequest:
                    file.seek(index * _FILE_PART_BYTES)
                    return api.UploadRequest(file=file.read(_FILE_PART_BYTES), total_bytes=size)

                size = file.seek(0, os.SEEK_END)
                message.upload_id = self._upload(upload_part, size // _FILE_PART_BYTES + 1)
        except OSError as error:
            raise InvalidArgument(f"Cannot read {path}: {error.strerror}.") from None
        model = self._transport.call("ImportModel", message)
        self._saw(model.name, model.revision)
        return to_model(model)

    def create_key(self, label: str, permissions: str | Iterable[str], *, models: Iterable[str] | None = None) -> Key:
        """A new key, whose `token` is given only now. The first must have "admin", and turns authentication on.

        `permissions` has any of "predict", "rows", "train", "promote" and "admin". `models` limits it to some
        names, in which * stands for anything.
        """
        if models is not None and not (models := _several(models)):
            raise InvalidArgument("`models` is empty. Name some, or leave it out to allow all.")
        token = new_token()
        message = request(
            api.CreateKeyRequest, label=label, permissions=_several(permissions), models=models, token=token
        )
        return to_key(self._transport.call("CreateKey", message))

    def list_keys(self) -> list[Key]:
        return [to_key(key) for key in self._transport.call("ListKeys", api.ListKeysRequest()).keys]

    def revoke_key(self, id: str) -> Key:
        """Every replica refuses the key within a second."""
        return to_key(self._transport.call("RevokeKey", request(api.RevokeKeyRequest, id=id)))


def _several(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _version(expected: int | Ref | None) -> Any:
    number = text_of(expected).rpartition(":")[2] if isinstance(expected, str | Model) else expected
    return int(number) if isinstance(number, str) and number.isdecimal() else number
