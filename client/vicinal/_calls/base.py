"""What all the calls share."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from vicinal._data import Source, training_table
from vicinal._progress import progress_bar
from vicinal._records import Model, to_model
from vicinal._transport import Remote, Transport
from vicinal.errors import InvalidArgument
from vicinal.files.options import Expected
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import name_of
from vicinal.wire.tables import position_names

Ref = str | Model
Priors = str | Mapping[Any, float] | None
Costs = Mapping[Any, Mapping[Any, float]] | None


class Calls:
    def _open(self, transport: Transport) -> None:
        self._transport, self._is_local = transport, not isinstance(transport, Remote)
        # For each name, the registry's revision after this client's last write to it.
        self._revisions: dict[str, int] = {}

    def get_model(self, ref: Ref) -> Model:
        return to_model(self._transport.call("GetModel", api.GetModelRequest(ref=text_of(ref))))

    def _expected(self, ref: Ref) -> Expected:
        model = self.get_model(ref)
        others = [name for name in (model.target, model.id_column) if name is not None]
        schema = {name: column.categories for name, column in model.schema.items()}
        format = next((column.format for column in model.schema.values()), {})
        if format is not None:
            return Expected([*schema, *others], schema, format.get("first_index"))
        verbatim = [name for name, column in model.schema.items() if column.type in ("categorical", "ordinal")]
        verbatim += [*model.keep, *filter(None, [model.id_column])]
        if model.target is not None and model.classes and isinstance(model.classes[0], str):
            verbatim.append(model.target)
        return Expected([*schema, *others], schema, is_format_1=True, verbatim=verbatim)

    def _labelled_rows(self, ref: Ref, data: Any, target: Any) -> tuple[Source, str | None]:
        """For a trained model: the rows as Arrow, and the target's name among them."""
        table, target, source = training_table(data, target, None, lambda: self._expected(ref))
        if source.names is None and target in table.column_names:
            target = position_names(table.num_columns)[table.column_names.index(target)]
        return source._replace(names=source.names and tuple(table.column_names), cells=table), target

    def _write(self, method: str, message: Any, ref: str) -> Any:
        reply = self._transport.call(method, message)
        self._saw(name_of(ref), reply.revision)
        return reply

    def _saw(self, name: str, revision: int) -> None:
        self._revisions[name] = max(revision, self._revisions.get(name, 0))

    def _pages(self, method: str, message: Any, field: str) -> Iterator[Any]:
        while True:
            page = self._transport.call(method, message)
            yield from getattr(page, field)
            message.page_token = page.next_page_token
            if not message.page_token:
                return

    def _upload(self, part: Callable[[int], api.UploadRequest], count: int) -> str:
        with progress_bar("Sending") as show:

            def requests() -> Iterator[api.UploadRequest]:
                for index in range(count):
                    yield part(index)
                    show((index + 1) / count)

            return str(self._transport.send("Upload", requests).upload_id)


def text_of(ref: Ref) -> str:
    if not isinstance(ref, str | Model):
        raise InvalidArgument(f"A model is named as 'churn', 'churn:3' or 'churn@production', not as {ref!r}.")
    return ref if isinstance(ref, str) else ref.ref
