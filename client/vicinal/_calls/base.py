"""`ClientBase` has the state and the helpers that all of the client's calls share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from vicinal._data import InputTable, read_labelled_table
from vicinal._model import Model
from vicinal._progress import progress_bar
from vicinal._records import to_model
from vicinal._transport import ClientTransport, GrpcTransport
from vicinal.errors import InvalidArgument
from vicinal.files.options import ExpectedColumns
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import model_name_of
from vicinal.wire.tables import position_names

Ref = str | Model
Priors = str | Mapping[Any, float] | None
Costs = Mapping[Any, Mapping[Any, float]] | None


class ClientBase:
    """The base of the mixins that make up `Client`."""

    def _open(self, transport: ClientTransport) -> None:
        self._transport = transport
        self._is_local = not isinstance(transport, GrpcTransport)
        # For each name, the registry's revision after this client's last write to it. Queries carry it, so that a
        # client reads its own writes on any replica.
        self._revisions: dict[str, int] = {}

    def get_model(self, ref: Ref) -> Model:
        """Return the `Model` that describes the version that `ref` names."""
        return to_model(self._transport.call("GetModel", api.GetModelRequest(ref=ref_text(ref))))

    def _expected_columns(self, ref: Ref) -> ExpectedColumns:
        """Fetch what a trained model tells the reader of a file about the file's columns."""
        model = self.get_model(ref)
        categories = {name: column.categories for name, column in model.schema.items()}
        names = [*categories, *(name for name in (model.target, model.id_column) if name is not None)]
        if model._is_format_1:
            return ExpectedColumns(names, categories, is_format_1=True, verbatim=_verbatim_columns(model))
        # If the model was trained on a libsvm file, each column's format has that file's first index.
        formats = [column.format or {} for column in model.schema.values()]
        first_index = formats[0].get("first_index") if formats else None
        return ExpectedColumns(names, categories, first_index)

    def _read_labelled_rows(self, ref: Ref, data: Any, target: Any) -> tuple[InputTable, str | None]:
        """Read labelled rows for a trained model. Return them as Arrow, and the target's name among them."""
        table, target_name, source = read_labelled_table(data, target, None, lambda: self._expected_columns(ref))
        if source.names is None and target_name in table.column_names:
            # The server calls unnamed columns by their positions.
            target_name = position_names(table.num_columns)[table.column_names.index(target_name)]
        names = tuple(table.column_names) if source.names else source.names
        return source._replace(names=names, cells=table), target_name

    def _write(self, method: str, message: Any, ref: str) -> Any:
        """Make a call that changes the registry, and note the revision that it made."""
        reply = self._transport.call(method, message)
        self._note_revision(model_name_of(ref), reply.revision)
        return reply

    def _note_revision(self, name: str, revision: int) -> None:
        self._revisions[name] = max(revision, self._revisions.get(name, 0))

    def _paginate(self, method: str, message: Any, field: str) -> Iterator[Any]:
        """Yield the items in the `field` of every page of a listing."""
        while True:
            page = self._transport.call(method, message)
            yield from getattr(page, field)
            if not page.next_page_token:
                return
            message.page_token = page.next_page_token

    def _upload(self, build_part: Callable[[int], api.UploadRequest], part_count: int) -> str:
        """Stream the parts to the server, and return the id by which a later request names the upload."""
        with progress_bar("Sending") as show_progress:

            def requests() -> Iterator[api.UploadRequest]:
                for index in range(part_count):
                    yield build_part(index)
                    show_progress((index + 1) / part_count)

            return str(self._transport.send("Upload", requests).upload_id)


def _verbatim_columns(model: Model) -> list[str]:
    """Return the columns whose text a version in storage format 1 takes as it is, and never as numbers or dates."""
    names = [name for name, column in model.schema.items() if column.type in ("categorical", "ordinal")]
    names += model.keep
    if model.id_column:
        names.append(model.id_column)
    has_text_labels = bool(model.classes) and isinstance(model.classes[0], str)
    if model.target is not None and has_text_labels:
        names.append(model.target)
    return names


def ref_text(ref: Ref) -> str:
    """Return a reference to a model as the text that a request carries."""
    if isinstance(ref, str):
        return ref
    if isinstance(ref, Model):
        return ref.ref
    raise InvalidArgument(f"A model is named as 'churn', 'churn:3' or 'churn@production', not as {ref!r}.")


def as_list(names: str | Iterable[str]) -> list[str]:
    """Return the names as a list. A single string is one name, and is not split into its letters."""
    return [names] if isinstance(names, str) else list(names)
