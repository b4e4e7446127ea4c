"""The client: every call of the SDK."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from vicinal._answers import Gathered, Neighbors, Prediction, gather, one_reply
from vicinal._data import parts, read_data, training_table, with_column
from vicinal._extras import server_module
from vicinal._jobs import Job
from vicinal._progress import progress_bar
from vicinal._records import Algorithm, AliasMove, Key, Model, to_algorithm, to_key, to_model, to_move
from vicinal._requests import by_class, decision, predict_options, request, tag_texts, train_request
from vicinal._security import FilePath, Security
from vicinal._transport import Remote, Transport
from vicinal.errors import InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import Cells, Names, position_names, to_arrow, write_table
from vicinal.wire.values import write_scalars

Ref = str | Model
Priors = str | Mapping[Any, float] | None
Costs = Mapping[Any, Mapping[Any, float]] | None

_FILE_PART_BYTES = 4 * 2**20


class Client:
    """A connection to one server or to several replicas. Threads may share it.

    `address` is "host:port", or several in a list or with commas between. A call gives up after `timeout`
    seconds, and is retried on the other replicas for `retry_seconds` while none is available. An overloaded
    server is retried, with growing pauses, until `timeout`.

    `token` is a key. `tls` is True, or the file of the authority to trust; `certificate` has the files of a
    certificate and its key, for mutual TLS. Without TLS, a key goes to another host only with `plain_token`.
    """

    def __init__(
        self,
        address: str | Sequence[str] = "localhost:50051",
        token: str | None = None,
        *,
        tls: bool | FilePath = False,
        certificate: tuple[FilePath, FilePath] | None = None,
        plain_token: bool = False,
        timeout: float | None = 300,
        retry_seconds: float = 10,
    ) -> None:
        addresses = address.split(",") if isinstance(address, str) else address
        security = Security(token, tls, certificate, plain_token)
        self._open(Remote([each.strip() for each in addresses], security, timeout, retry_seconds))

    @classmethod
    def local(cls, folder: FilePath) -> Self:
        """The same service within this process, with its registry in `folder`. It needs the server extra."""
        return cls._with(server_module("local").in_folder(Path(folder).expanduser()))

    @classmethod
    def _on_database(cls, url: str) -> Self:
        return cls._with(server_module("local").on_database(url))

    @classmethod
    def _with(cls, transport: Transport) -> Self:
        client = cls.__new__(cls)
        client._open(transport)
        return client

    def _open(self, transport: Transport) -> None:
        self._transport, self._is_local = transport, not isinstance(transport, Remote)
        # For each name, the registry's revision after this client's last write to it.
        self._revisions: dict[str, int] = {}

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def train(self, name: str, data: Any, target: Any, **options: Any) -> Model:
        """Train a new version of `name` and wait for it. The options are those of `start_training`."""
        job = self.start_training(name, data, target, **options)
        try:
            return job.wait()
        except KeyboardInterrupt:
            job.cancel()
            raise

    def start_training(
        self,
        name: str,
        data: Any,
        target: Any,
        *,
        algorithm: str = "knn",
        params: Mapping[str, Any] | None = None,
        task: str | None = None,
        features: Sequence[str] | None = None,
        select_features: bool = False,
        column_types: Mapping[str, Any] | None = None,
        id_column: str | None = None,
        keep: Sequence[str] | None = None,
        weights: Any = None,
        class_weights: str | Mapping[Any, float] | None = None,
        priors: Priors = None,
        costs: Costs = None,
        reject_cost: float | None = None,
        calibrate: bool | None = None,
        validation: str | float | int | None = "auto",
        seed: int = 0,
        alias: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Job:
        """Queue a training, which goes on if this client leaves.

        `data` is a CSV or Parquet file's path, a pandas, Polars or Arrow table, a dict of columns, a list of
        dicts, or a 2-D array. `target` is a column's name, one value for each row, or None for a lookup
        or for clustering.
        A parameter that is given a list gets the value that cross-validates best.

        `weights` is a column's name or one number for each row; or, like `class_weights`, "balanced" or a dict
        by label. `priors`, `costs` and `reject_cost` are as in `predict`, and are stored in the version.
        """
        features = features if features is None or isinstance(features, str) else list(features)
        if features == []:
            raise InvalidArgument("`features` is empty. Name some columns, or leave it out to use all.")
        table, target, _ = training_table(data, target, features, lambda: [*(features or ()), *(keep or ())])
        if isinstance(weights, Mapping) or (isinstance(weights, str) and weights == "balanced"):
            if weights == "balanced" and "balanced" in table.column_names:
                raise InvalidArgument(
                    "A column is named 'balanced'. Pass its values as `weights`, or set `class_weights`."
                )
            if class_weights is not None:
                raise InvalidArgument("Both `weights` and `class_weights` are by class. Give one.")
            weights, class_weights = None, weights
        elif weights is not None and not isinstance(weights, str):
            table, weights = with_column(table, weights, "weights")
        message = train_request(
            params,
            column_types,
            validation,
            name=name,
            target=target,
            algorithm=algorithm,
            task=task,
            features=features,
            select_features=select_features,
            keep=keep,
            id_column=id_column,
            seed=seed,
            alias=alias,
            tags=tag_texts(tags),
            decision=decision(priors, costs, reject_cost),
            calibrate=calibrate,
            weight_column=weights,
            class_weights=by_class(class_weights),
        )
        self._attach(message, tuple(table.column_names), table)
        return self._job(self._transport.call("StartTraining", message))

    def add_rows(self, ref: Ref, data: Any, target: Any = None, *, replace: bool = False) -> Model:
        """A new version with more rows, whose ids are its `ids`. `target` defaults to the model's own column.

        With `replace`, a row whose id is already stored takes that row's place.
        """
        table, target, named = training_table(data, target, None, lambda: self.get_model(ref).schema)
        if not named and target in table.column_names:
            target = position_names(table.num_columns)[table.column_names.index(target)]
        message = request(api.AddRowsRequest, ref=_text(ref), target=target, replace=replace)
        self._attach(message, tuple(table.column_names) if named else None, table)
        return to_model(self._write("AddRows", message, message.ref))

    def remove_rows(self, ref: Ref, ids: Iterable[int | str]) -> Model:
        """A new version without these rows."""
        message = request(api.RemoveRowsRequest, ref=_text(ref))
        try:
            write_scalars(message.ids, [ids] if isinstance(ids, str | int | np.generic) else ids)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"`ids` must be a list of whole numbers or texts: {error}.") from None
        return to_model(self._write("RemoveRows", message, message.ref))

    def predict(
        self,
        ref: Ref,
        data: Any,
        *,
        probabilities: bool = False,
        priors: Priors = None,
        costs: Costs = None,
        reject_cost: float | None = None,
        interval: float | None = None,
        likelihoods: bool = False,
    ) -> Prediction:
        """An answer for each row of `data`, which takes the same forms as in training, or one dict.

        `priors` is the class mix to decide for: "uniform", or a dict by label. `costs[true][decided]` is the
        price of a decision, and `reject_cost` that of declining. Each takes the place of the version's own.
        `interval=0.9` gives a regression's `lower` and `upper`; `likelihoods`, a generative model's.
        """
        options = predict_options(probabilities, priors, costs, reject_cost, interval, likelihoods)
        return self._ask("Predict", api.PredictRequest, ref, data, **options).prediction()

    def predict_stream(self, ref: Ref, batches: Iterable[Any], **options: Any) -> Iterator[Prediction]:
        """A `Prediction` for each batch, in order, over one call. The options are those of `predict`.

        Each batch must fit in one message. An error ends the stream, and nothing is retried.
        """
        text, fields = _text(ref), predict_options(**options)

        def requests() -> Iterator[api.PredictRequest]:
            for data in batches:
                source = read_data(data, lambda: self.get_model(text).schema)
                yield self._question(api.PredictRequest, text, source.names, source.cells, 0, fields)

        return (one_reply(reply).prediction() for reply in self._transport.converse("PredictStream", requests()))

    def neighbors(
        self, ref: Ref, data: Any, *, k: int | None = None, radius: float | None = None, rows: bool = False
    ) -> Neighbors:
        """The k stored rows nearest to each row of `data`; by default, the model's own k.

        With `radius`, those within it: at most k, by default 1,000. With `rows`, also the rows themselves.
        """
        options = {"k": k, "radius": radius, "rows": bool(rows)}
        request(api.NeighborsRequest, **options)
        return Neighbors(*self._ask("Neighbors", api.NeighborsRequest, ref, data, **options))

    def get_model(self, ref: Ref) -> Model:
        return to_model(self._transport.call("GetModel", api.GetModelRequest(ref=_text(ref))))

    def list_models(
        self,
        name: str | None = None,
        *,
        algorithm: str | None = None,
        task: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Iterator[Model]:
        """The versions that match every filter given, by name and then oldest first."""
        message = request(api.ListModelsRequest, name=name, algorithm=algorithm, task=task, tags=tag_texts(tags))
        return map(to_model, self._pages("ListModels", message, "models"))

    def delete_model(self, ref: Ref, *, all: bool = False, force: bool = False) -> list[int]:
        """Delete a fixed version or, with `all`, every version of a name. Returns the versions deleted.

        A version that an alias points at, or would roll back to, needs `force`.
        """
        message = request(api.DeleteModelRequest, ref=_text(ref), all=all, force=force)
        return list(self._write("DeleteModel", message, message.ref).versions)

    def set_alias(self, ref: Ref, alias: str, *, expected: int | Ref | None = None, force: bool = False) -> AliasMove:
        """Point `alias` at a version, if it is now at version `expected` (0: if it does not exist).

        A move that would break the alias's callers needs `force`.
        """
        message = request(api.SetAliasRequest, ref=_text(ref), alias=alias, expected=_version(expected), force=force)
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
        message = request(api.SetTagsRequest, ref=_text(ref), tags=tag_texts(tags), remove=remove)
        return to_model(self._write("SetTags", message, message.ref))

    def set_retention(self, name: str, keep_last: int | None) -> list[int]:
        """Keep only the newest `keep_last` versions, and those that aliases need; None keeps all.

        Returns the versions that it deleted now.
        """
        message = request(api.SetRetentionRequest, name=name, keep_last=keep_last)
        return list(self._write("SetRetention", message, name).versions)

    def export_model(self, ref: Ref, path: FilePath) -> None:
        """Write one version to a file, which appears only once it is whole."""
        target = Path(path).expanduser()
        try:
            with tempfile.TemporaryDirectory(prefix=".vicinal-", dir=target.parent) as folder:
                partial = Path(folder, "model")

                def write(pieces: Iterator[api.FilePart]) -> None:
                    with partial.open("wb") as file:
                        file.writelines(piece.data for piece in pieces)
                        file.flush()
                        os.fsync(file.fileno())

                self._transport.receive("ExportModel", api.GetModelRequest(ref=_text(ref)), write)
                partial.replace(target)
        except OSError as error:
            raise InvalidArgument(f"Cannot write {target}: {error.strerror}.") from None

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

    def get_job(self, id: str) -> Job:
        return self._job(self._transport.call("GetJob", request(api.JobRequest, id=id)))

    def list_jobs(self, name: str | None = None, *, state: str | None = None) -> Iterator[Job]:
        """The last week's jobs, newest first."""
        return map(self._job, self._pages("ListJobs", request(api.ListJobsRequest, name=name, state=state), "jobs"))

    def list_algorithms(self) -> list[Algorithm]:
        reply = self._transport.call("ListAlgorithms", api.ListAlgorithmsRequest())
        return [to_algorithm(algorithm) for algorithm in reply.algorithms]

    def create_key(self, label: str, permissions: str | Iterable[str], *, models: Iterable[str] | None = None) -> Key:
        """A new key, whose `token` is given only now. The first must have "admin", and turns authentication on.

        `permissions` has any of "predict", "rows", "train", "promote" and "admin". `models` limits it to some
        names, in which * stands for anything.
        """
        if models is not None and not (models := _several(models)):
            raise InvalidArgument("`models` is empty. Name some, or leave it out to allow all.")
        token = f"vk_{secrets.token_urlsafe(32)}"
        message = request(
            api.CreateKeyRequest, label=label, permissions=_several(permissions), models=models, token=token
        )
        return to_key(self._transport.call("CreateKey", message))

    def list_keys(self) -> list[Key]:
        return [to_key(key) for key in self._transport.call("ListKeys", api.ListKeysRequest()).keys]

    def revoke_key(self, id: str) -> Key:
        """Every replica refuses the key within a second."""
        return to_key(self._transport.call("RevokeKey", request(api.RevokeKeyRequest, id=id)))

    def is_ready(self) -> bool:
        """Whether a server answers that it is ready. This needs no key."""
        return self._transport.is_ready()

    def _ask(self, method: str, kind: Callable[..., Any], ref: Ref, data: Any, **options: Any) -> Gathered:
        text = _text(ref)
        source = read_data(data, lambda: self.get_model(text).schema)
        if options.get("rows") or options.get("radius") is not None:
            source = source._replace(cells=to_arrow(source.names, source.cells))

        def ask(ref: str, cells: Cells, first_row: int) -> Any:
            return self._transport.call(method, self._question(kind, ref, source.names, cells, first_row, options))

        return gather(ask, text, source)

    def _question(
        self, kind: Callable[..., Any], ref: str, names: Names, cells: Cells, first_row: int, options: dict[str, Any]
    ) -> Any:
        message = kind(ref=ref, min_revision=self._revisions.get(_name(ref), 0), first_row=first_row, **options)
        try:
            write_table(message.table, names, cells)
        except ValueError as error:
            raise InvalidArgument(f"A value cannot be sent: {error}") from None
        return message

    def _write(self, method: str, message: Any, ref: str) -> Any:
        reply = self._transport.call(method, message)
        self._saw(_name(ref), reply.revision)
        return reply

    def _saw(self, name: str, revision: int) -> None:
        self._revisions[name] = max(revision, self._revisions.get(name, 0))

    def _job(self, message: api.Job) -> Job:
        return Job(message, self._transport, self._saw)

    def _pages(self, method: str, message: Any, field: str) -> Iterator[Any]:
        while True:
            page = self._transport.call(method, message)
            yield from getattr(page, field)
            message.page_token = page.next_page_token
            if not message.page_token:
                return

    def _attach(self, message: Any, names: Names, table: Cells) -> None:
        """Put a table into a request or, if it is too large for that, upload it."""
        pieces = [cells for _, cells in parts(table)]

        def upload_part(index: int) -> api.UploadRequest:
            part = api.UploadRequest(total_bytes=8 * len(table) * len(names or ()))
            write_table(part.table, names, pieces[index])
            return part

        if len(pieces) == 1:
            write_table(message.table, names, table)
        else:
            message.upload_id = self._upload(upload_part, len(pieces))

    def _upload(self, part: Callable[[int], api.UploadRequest], count: int) -> str:
        with progress_bar("Sending") as show:

            def requests() -> Iterator[api.UploadRequest]:
                for index in range(count):
                    yield part(index)
                    show((index + 1) / count)

            return str(self._transport.send("Upload", requests).upload_id)


def _text(ref: Ref) -> str:
    if not isinstance(ref, str | Model):
        raise InvalidArgument(f"A model is named as 'churn', 'churn:3' or 'churn@production', not as {ref!r}.")
    return ref if isinstance(ref, str) else ref.ref


def _several(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _name(ref: str) -> str:
    return ref.partition(":")[0].partition("@")[0]


def _version(expected: int | Ref | None) -> Any:
    number = _text(expected).rpartition(":")[2] if isinstance(expected, str | Model) else expected
    return int(number) if isinstance(number, str) and number.isdecimal() else number
