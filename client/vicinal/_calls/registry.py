"""The calls that read and change the registry: its versions, aliases and tags."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vicinal._calls.base import ClientBase, Ref, ref_text
from vicinal._model import Model
from vicinal._records import AliasMove, to_alias_move, to_model
from vicinal._requests import build_request, tags_as_text
from vicinal._security import FilePath
from vicinal.errors import InvalidArgument
from vicinal.files.atomic import atomic_write
from vicinal.v1 import model_service_pb2 as api

_FILE_PART_BYTES = 4 * 2**20


class RegistryMixin(ClientBase):
    """The part of `Client` that works on the registry."""

    def list_models(
        self,
        name: str | None = None,
        *,
        algorithm: str | None = None,
        task: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> list[Model]:
        """Return a `Model` for each version in the registry, sorted by name and then oldest first.

        `name`, `algorithm`, `task` and `tags` are filters. A version must match every filter that is given.
        """
        message = build_request(
            api.ListModelsRequest, name=name, algorithm=algorithm, task=task, tags=tags_as_text(tags)
        )
        return [to_model(model) for model in self._paginate("ListModels", message, "models")]

    def delete_model(self, ref: Ref, *, all: bool = False, force: bool = False) -> list[int]:
        """Delete a version, and return the numbers of the versions that were deleted.

        `ref` must name a fixed version, such as "churn:3". With `all=True`, every version of the name is deleted.
        A version that an alias points at, or would roll back to, is deleted only with `force=True`.
        """
        message = build_request(api.DeleteModelRequest, ref=ref_text(ref), all=all, force=force)
        return list(self._write("DeleteModel", message, message.ref).versions)

    def set_alias(self, ref: Ref, alias: str, *, expected: int | Ref | None = None, force: bool = False) -> AliasMove:
        """Point `alias` at the version that `ref` names, and return the `AliasMove`.

        With `expected`, the alias moves only if it is at that version. `expected=0` means that it must not exist yet.
        A move that would break the alias's callers, or drop its priors or costs, is made only with `force=True`.
        """
        message = build_request(
            api.SetAliasRequest, ref=ref_text(ref), alias=alias, expected=_version_number(expected), force=force
        )
        return to_alias_move(self._write("SetAlias", message, message.ref))

    def rollback(self, name: str, alias: str, *, expected: int | Ref | None = None) -> AliasMove:
        """Undo the last move of an alias of the model `name`, and return the `AliasMove`.

        Each further call goes one move further back. `expected` is as in `set_alias`.
        """
        message = build_request(api.AliasRequest, name=name, alias=alias, expected=_version_number(expected))
        return to_alias_move(self._write("Rollback", message, name))

    def remove_alias(self, name: str, alias: str, *, expected: int | Ref | None = None) -> AliasMove:
        """Remove an alias of the model `name`, and return the `AliasMove`. `expected` is as in `set_alias`."""
        message = build_request(api.AliasRequest, name=name, alias=alias, expected=_version_number(expected))
        return to_alias_move(self._write("RemoveAlias", message, name))

    def history(self, name: str, alias: str | None = None) -> list[AliasMove]:
        """Return an `AliasMove` for each change to the aliases of the model `name`, oldest first.

        With `alias`, it returns only the moves of that alias.
        """
        message = build_request(api.HistoryRequest, name=name, alias=alias)
        return [to_alias_move(move) for move in self._paginate("History", message, "moves")]

    def set_tags(self, ref: Ref, tags: Mapping[str, str | None]) -> Model:
        """Add or change a version's tags, and return its `Model`. A tag whose value is None is removed."""
        remove = [key for key, value in tags.items() if value is None]
        message = build_request(api.SetTagsRequest, ref=ref_text(ref), tags=tags_as_text(tags), remove=remove)
        return to_model(self._write("SetTags", message, message.ref))

    def set_retention(self, name: str, keep_last: int | None) -> list[int]:
        """Limit how many versions of `name` are kept, and return the numbers of the versions that this call deleted.

        The registry keeps the newest `keep_last` versions, and those that aliases need. With None, it keeps them all.
        """
        message = build_request(api.SetRetentionRequest, name=name, keep_last=keep_last)
        return list(self._write("SetRetention", message, name).versions)

    def export_model(self, ref: Ref, path: FilePath) -> None:
        """Write one version to the file at `path`, for `import_model`. The file appears only once it is complete."""

        def write_file(parts: Iterator[api.FilePart]) -> None:
            with atomic_write(path) as file:
                file.writelines(part.data for part in parts)

        self._transport.receive("ExportModel", api.GetModelRequest(ref=ref_text(ref)), write_file)

    def import_model(self, path: FilePath, name: str | None = None) -> Model:
        """Register the exported file at `path` as a new version, and return its `Model`.

        It becomes a version of `name` or, by default, of the name that it had when it was exported.
        """
        message = build_request(api.ImportModelRequest, name=name)
        try:
            with Path(path).expanduser().open("rb") as file:
                size = file.seek(0, os.SEEK_END)

                def build_part(index: int) -> api.UploadRequest:
                    file.seek(index * _FILE_PART_BYTES)
                    return api.UploadRequest(file=file.read(_FILE_PART_BYTES), total_bytes=size)

                message.upload_id = self._upload(build_part, size // _FILE_PART_BYTES + 1)
        except OSError as error:
            raise InvalidArgument(f"Cannot read {path}: {error.strerror}.") from None
        reply = self._transport.call("ImportModel", message)
        self._note_revision(reply.name, reply.revision)
        return to_model(reply)


def _version_number(expected: int | Ref | None) -> Any:
    """Return the number in a reference such as "churn:3". What has none is left for `build_request` to refuse."""
    if not isinstance(expected, str | Model):
        return expected
    _, _, number = ref_text(expected).rpartition(":")
    return int(number) if number.isdecimal() else number
