"""The calls that make versions."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from vicinal._calls.base import Calls, Costs, Priors, Ref, text_of
from vicinal._data import parts, training_table, with_column
from vicinal._jobs import Job
from vicinal._records import Algorithm, Model, to_algorithm, to_model
from vicinal._requests import by_class, decision, request, tag_texts, train_request
from vicinal._specs import changed
from vicinal.errors import InvalidArgument
from vicinal.files.options import Expected, File, read_options
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import Cells, Names, write_table
from vicinal.wire.values import write_scalars


class TrainingCalls(Calls):
    def train(self, name: str, data: Any, target: Any, **options: Any) -> Model:
        """Train a new version of `name` and wait for it. The options are those of `start_training`."""
        job = self.start_training(name, data, target, **options)
        try:
            return job.wait()
        except KeyboardInterrupt:
            job.cancel()
            raise

    def retrain(self, ref: Ref, data: Any, **changes: Any) -> Model:
        """Train a new version on `data`, with the settings of `ref`: its `spec`.

        `changes` are arguments of `train`, and take the place of those settings. `params` change one by one, and
        None removes one. No alias moves, unless `alias` names it.
        """
        name, settings = self._settings_like(ref, data, changes)
        return self.train(name, data, **settings)

    def _settings_like(self, ref: Ref, data: Any, changes: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        model = self.get_model(ref)
        settings = changed(model.spec, _options_of(data) | dict(changes))
        is_from_first_release = all(column.format is None for column in model.schema.values())
        for setting, words in [("group_column", "in whole groups"), ("time_column", "each later than")]:
            if is_from_first_release and words in model.validation and setting not in changes:
                raise InvalidArgument(f"{model.ref} was validated by a `{setting}`, but did not store it. Name it.")
        return settings.pop("name", model.name), settings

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
        decimal: str | None = None,
        date_order: str | None = None,
        missing: Sequence[str | float] = (),
        id_column: str | None = None,
        keep: Sequence[str] | None = None,
        weights: Any = None,
        class_weights: str | Mapping[Any, float] | None = None,
        priors: Priors = None,
        costs: Costs = None,
        reject_cost: float | None = None,
        calibrate: bool | None = None,
        validation: str | float | int | None = "auto",
        group_column: str | None = None,
        time_column: str | None = None,
        seed: int = 0,
        alias: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Job:
        """Queue a training, which goes on if this client leaves.

        `data` is a file's path or a `File`, a pandas, Polars or Arrow table, a dict of columns, a list of dicts, or
        a 2-D array. `target` is a column's name or place, one value for each row, or None for a lookup or for
        clustering. Validation keeps each `group_column` value together, or follows `time_column`.
        A parameter that is given a list gets the value that cross-validates best.

        `decimal`, `date_order` and `missing` settle how text is read, as those of a `File` do, but for any `data`.

        `weights` is a column's name or one number for each row; or, like `class_weights`, "balanced" or a dict
        by label. `priors`, `costs` and `reject_cost` are as in `predict`, and are stored in the version.
        """
        features = features if features is None or isinstance(features, str) else list(features)
        if features == []:
            raise InvalidArgument("`features` is empty. Name some columns, or leave it out to use all.")
        # A file's own options are settings too, which `retrain` must find in the spec.
        given = read_options(decimal, date_order, missing).as_dict()
        options = _options_of(data) | given
        named = [*(features or ()), *(keep or ()), *(column_types or ()), *filter(None, (id_column, group_column))]
        table, target, source = training_table(data, target, features, lambda: Expected(list(map(str, named))))
        if isinstance(weights, Mapping) or (isinstance(weights, str) and weights == "balanced"):
            if weights == "balanced" and "balanced" in table.column_names:
                raise InvalidArgument(
                    "A column is named 'balanced'. Pass its values as `weights`, or set `class_weights`."
                )
            if class_weights is not None:
                raise InvalidArgument("Both `weights` and `class_weights` are by class. Give one.")
            weights, class_weights = None, weights
        elif weights is not None and not isinstance(weights, str):
            table, weights = with_column(table, source, weights, "weights")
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
            group_column=group_column,
            time_column=time_column,
            seed=seed,
            alias=alias,
            tags=tag_texts(tags),
            decision=decision(priors, costs, reject_cost),
            calibrate=calibrate,
            weight_column=weights,
            class_weights=by_class(class_weights),
            **options,
            rows_skipped=source.rows_skipped(),
        )
        self._attach(message, tuple(table.column_names), table)
        return self._job(self._transport.call("StartTraining", message))

    def add_rows(self, ref: Ref, data: Any, target: Any = None, *, replace: bool = False) -> Model:
        """A new version with more rows, whose ids are its `ids`. `target` defaults to the model's own column.

        With `replace`, a row whose id is already stored takes that row's place.
        """
        source, target = self._labelled_rows(ref, data, target)
        skipped = source.rows_skipped()
        message = request(api.AddRowsRequest, ref=text_of(ref), target=target, replace=replace, rows_skipped=skipped)
        self._attach(message, source.names, source.cells)
        return to_model(self._write("AddRows", message, message.ref))

    def remove_rows(self, ref: Ref, ids: Iterable[int | str]) -> Model:
        """A new version without these rows."""
        message = request(api.RemoveRowsRequest, ref=text_of(ref))
        try:
            write_scalars(message.ids, [ids] if isinstance(ids, str | int | np.generic) else ids)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"`ids` must be a list of whole numbers or texts: {error}.") from None
        return to_model(self._write("RemoveRows", message, message.ref))

    def get_job(self, id: str) -> Job:
        return self._job(self._transport.call("GetJob", request(api.JobRequest, id=id)))

    def list_jobs(self, name: str | None = None, *, state: str | None = None) -> list[Job]:
        """The last week's jobs, newest first."""
        message = request(api.ListJobsRequest, name=name, state=state)
        return [self._job(job) for job in self._pages("ListJobs", message, "jobs")]

    def list_algorithms(self) -> list[Algorithm]:
        reply = self._transport.call("ListAlgorithms", api.ListAlgorithmsRequest())
        return [to_algorithm(algorithm) for algorithm in reply.algorithms]

    def _job(self, message: api.Job) -> Job:
        return Job(message, self._transport, self._saw)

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


def _options_of(data: Any) -> dict[str, Any]:
    """How a file says that its text is to be read."""
    return read_options(data.decimal, data.date_order, data.missing).as_dict() if isinstance(data, File) else {}
