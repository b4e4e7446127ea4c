"""The calls that make new versions, and that follow the jobs which train them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from vicinal._calls.base import ClientBase, Costs, Priors, Ref, ref_text
from vicinal._data import append_column, read_labelled_table
from vicinal._jobs import Job
from vicinal._model import Model
from vicinal._parts import split_into_parts
from vicinal._records import Algorithm, to_algorithm, to_model
from vicinal._requests import build_class_weights, build_decision, build_request, build_train_request, tags_as_text
from vicinal._specs import apply_changes, are_class_weights
from vicinal.errors import InvalidArgument
from vicinal.files.options import ExpectedColumns, File, read_options
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import BYTES_PER_CELL, Cells, Names, write_table
from vicinal.wire.values import write_scalars

# A version of format 1 did not store these settings. Only the words in its `validation` show that it had one.
_FORMAT_1_VALIDATION_WORDS = {"group_column": "in whole groups", "time_column": "each later than"}


class TrainingMixin(ClientBase):
    """The part of `Client` that trains and updates models."""

    def train(self, name: str, data: Any, target: Any, **options: Any) -> Model:
        """Train a new version of the model `name`, wait for it, and return its `Model`.

        The arguments are those of `start_training`. Interrupting the wait, as with Ctrl-C, cancels the job.
        """
        job = self.start_training(name, data, target, **options)
        try:
            return job.wait()
        except KeyboardInterrupt:
            job.cancel()
            raise

    def retrain(self, ref: Ref, data: Any, **changes: Any) -> Model:
        """Train a new version on `data` with the settings of the version `ref`, and return its `Model`.

        The settings are those in that version's `spec`. `changes` are arguments of `train`, and take the place of the
        settings of the same names. The entries of `params` change one by one, and a value of None removes one.
        No alias moves, unless `alias` names it.
        """
        name, settings = self._retraining_settings(ref, data, changes)
        return self.train(name, data, **settings)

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
        """Queue the training of a new version of the model `name`, and return its `Job` without waiting.

        The job goes on if this client leaves.

        `data` is a file's path or a `File`, a pandas, Polars or Arrow table, a dict of columns, a list of dicts, or a
        2-D array. `target` is what to predict: a column's name or index, or one value for each row. It is None for
        clustering, and for a lookup, which is a model that only finds neighbours.

        These arguments choose the model:

        - `algorithm` is one of those that `list_algorithms` returns, and `params` has its parameters. A parameter that
          is given a list gets the value that does best in cross-validation.
        - `task` is "classification" or "regression". By default, the target's values decide.
        - `seed` fixes the random choices.

        These say how to use the columns:

        - `features` names the columns to learn from. With `select_features=True`, only those that help are used.
        - `column_types` gives a column's type by its name or, for an ordinal column, a list of its values in order.
        - `decimal`, `date_order` and `missing` say how text is read, as those of a `File` do, but for any `data`.
        - `id_column` names the column that identifies rows. `keep` names columns to store, but not to learn from.

        These weight the rows, and turn probabilities into decisions:

        - `weights` is a column's name, or one number for each row. It can also take the forms of `class_weights`.
        - `class_weights` is "balanced", or a dict by label.
        - `priors`, `costs` and `reject_cost` are as in `predict`, and are stored in the version.
        - `calibrate` says whether to calibrate the probabilities on held-out rows. By default, that is done for the
          algorithms that give only scores.

        These say how the version is validated and registered:

        - `validation` is "auto", a fraction of the rows to hold out, a number of folds, or None for no validation.
        - `group_column` keeps the rows that share a value of that column on the same side of every split.
        - `time_column` holds out only rows that are later than the rows that are trained on.
        - `alias` is an alias to move to the new version, and `tags` has the tags to give it.
        """
        # One name alone stays as it is, for `build_train_request` to refuse.
        if features is not None and not isinstance(features, str):
            features = list(features)
        if features == []:
            raise InvalidArgument("`features` is empty. Name some columns, or leave it out to use all.")
        # A file's own options are settings too, which `retrain` must find in the spec.
        text_options = _file_text_options(data) | read_options(decimal, date_order, missing).as_dict()

        named_columns = [*(features or ()), *(keep or ()), *(column_types or ())]
        named_columns += [column for column in (id_column, group_column) if column]
        expected = ExpectedColumns([str(column) for column in named_columns])
        table, target_name, source = read_labelled_table(data, target, features, lambda: expected)

        weight_column = None
        if are_class_weights(weights):
            _check_weights_by_class(weights, class_weights, table.column_names)
            class_weights = weights
        elif weights is None or isinstance(weights, str):
            weight_column = weights
        else:
            table, weight_column = append_column(table, source, weights, "weights")

        message = build_train_request(
            params,
            column_types,
            validation,
            name=name,
            target=target_name,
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
            tags=tags_as_text(tags),
            decision=build_decision(priors, costs, reject_cost),
            calibrate=calibrate,
            weight_column=weight_column,
            class_weights=build_class_weights(class_weights),
            **text_options,
            rows_skipped=source.rows_skipped(),
        )
        self._attach_table(message, tuple(table.column_names), table)
        return self._to_job(self._transport.call("StartTraining", message))

    def add_rows(self, ref: Ref, data: Any, target: Any = None, *, replace: bool = False) -> Model:
        """Make a new version that also has the rows in `data`, and return its `Model`, whose `ids` are the new rows'.

        `target` names the column with the rows' targets, or has one value for each row. By default, it is the column
        that the model was trained to predict. With `replace=True`, a row whose id is already stored takes the stored
        row's place.
        """
        source, target_name = self._read_labelled_rows(ref, data, target)
        message = build_request(
            api.AddRowsRequest,
            ref=ref_text(ref),
            target=target_name,
            replace=replace,
            rows_skipped=source.rows_skipped(),
        )
        self._attach_table(message, source.names, source.cells)
        return to_model(self._write("AddRows", message, message.ref))

    def remove_rows(self, ref: Ref, ids: Iterable[int | str]) -> Model:
        """Make a new version without the stored rows that have these `ids`, and return its `Model`."""
        message = build_request(api.RemoveRowsRequest, ref=ref_text(ref))
        is_one_id = isinstance(ids, str | int | np.generic)
        try:
            write_scalars(message.ids, [ids] if is_one_id else ids)
        except (TypeError, ValueError) as error:
            raise InvalidArgument(f"`ids` must be a list of whole numbers or texts: {error}.") from None
        return to_model(self._write("RemoveRows", message, message.ref))

    def get_job(self, id: str) -> Job:
        """Return the `Job` that has this `id`."""
        return self._to_job(self._transport.call("GetJob", build_request(api.JobRequest, id=id)))

    def list_jobs(self, name: str | None = None, *, state: str | None = None) -> list[Job]:
        """Return a `Job` for each job of the last week, newest first.

        With `name`, it returns only that model's jobs. With `state`, it returns only the jobs in that state.
        """
        message = build_request(api.ListJobsRequest, name=name, state=state)
        return [self._to_job(job) for job in self._paginate("ListJobs", message, "jobs")]

    def list_algorithms(self) -> list[Algorithm]:
        """Return an `Algorithm`, with its parameters, for each algorithm that the server knows."""
        reply = self._transport.call("ListAlgorithms", api.ListAlgorithmsRequest())
        return [to_algorithm(algorithm) for algorithm in reply.algorithms]

    def _retraining_settings(self, ref: Ref, data: Any, changes: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return the name and the other arguments with which `retrain` calls `train`."""
        model = self.get_model(ref)
        settings = apply_changes(model.spec, _file_text_options(data) | dict(changes))
        for setting, words in _FORMAT_1_VALIDATION_WORDS.items():
            if model._is_format_1 and words in model.validation and setting not in changes:
                raise InvalidArgument(f"{model.ref} was validated by a `{setting}`, but did not store it. Name it.")
        name = settings.pop("name", model.name)
        return name, settings

    def _to_job(self, message: api.Job) -> Job:
        return Job(message, self._transport, self._note_revision)

    def _attach_table(self, message: Any, names: Names, table: Cells) -> None:
        """Put a table into a request or, if it is too large for that, upload it and put its id there."""
        parts = [cells for _, cells in split_into_parts(table)]
        if len(parts) == 1:
            write_table(message.table, names, table)
            return

        def build_part(index: int) -> api.UploadRequest:
            request = api.UploadRequest(total_bytes=BYTES_PER_CELL * len(table) * len(names or ()))
            write_table(request.table, names, parts[index])
            return request

        message.upload_id = self._upload(build_part, len(parts))


def _check_weights_by_class(weights: Any, class_weights: Any, column_names: list[str]) -> None:
    """Refuse class weights in `weights`, if they could also name a column or if `class_weights` is given too."""
    if weights == "balanced" and "balanced" in column_names:
        raise InvalidArgument("A column is named 'balanced'. Pass its values as `weights`, or set `class_weights`.")
    if class_weights is not None:
        raise InvalidArgument("Both `weights` and `class_weights` are by class. Give one.")


def _file_text_options(data: Any) -> dict[str, Any]:
    """Return the options by which a `File` says how its text is to be read. Other `data` has none."""
    if not isinstance(data, File):
        return {}
    return read_options(data.decimal, data.date_order, data.missing).as_dict()
