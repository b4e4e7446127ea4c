"""The calls that apply a model to rows: predicting, finding neighbours and explaining."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from vicinal._batching import QueryResult, decode_reply, query_in_parts
from vicinal._calls.base import ClientBase, Costs, Priors, Ref, as_list, ref_text
from vicinal._data import InputTable, read_data, read_file
from vicinal._explanations import Explanation, to_explanation
from vicinal._neighbors import Neighbors
from vicinal._parts import first_part, smaller_part_size
from vicinal._predictions import Prediction, to_prediction
from vicinal._requests import check_fields, predict_fields
from vicinal._security import FilePath
from vicinal._warnings import DataWarning, merge_warnings
from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.files.options import File
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import model_name_of
from vicinal.wire.tables import Cells, Names, to_arrow, write_table
from vicinal_formats.metadata import as_written, origin_of

_REQUEST_CLASSES: dict[str, Callable[..., Any]] = {
    "Predict": api.PredictRequest,
    "Neighbors": api.NeighborsRequest,
    "Explain": api.ExplainRequest,
}
_ROWS_EXPLAINED_AT_ONCE = 2048


class PredictionMixin(ClientBase):
    """The part of `Client` that applies a model to rows."""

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
        """Predict each row of `data`, and return a `Prediction`.

        `data` takes the same forms as in `start_training`. It can also be one dict, for one row.

        - `probabilities=True` adds each class's probability.
        - `priors` is the class distribution to decide for: "uniform", or a dict by label.
        - `costs[true][decided]` is the cost of deciding on one class when another is true.
        - `reject_cost` is the cost of declining a row. A row is declined if every decision risks more than that.
        - `interval=0.9` adds the `lower` and `upper` ends of a regression's 90% prediction interval.
        - `likelihoods=True` adds a generative model's log likelihoods and log evidence.

        Each of `priors`, `costs` and `reject_cost` takes the place of the one that the version stores.
        """
        fields = predict_fields(probabilities, priors, costs, reject_cost, interval, likelihoods)
        text = ref_text(ref)
        return to_prediction(self._query("Predict", text, self._read_rows(text, data), fields))

    def predict_file(
        self,
        /,
        ref: Ref,
        file: FilePath | File,
        output: FilePath | BinaryIO,
        *,
        carry: Sequence[str] = (),
        format: str | None = None,
        **options: Any,
    ) -> list[DataWarning]:
        """Predict each row of a file of any size, write the predictions to `output`, and return the warnings.

        The rows keep their order, and one version predicts them all. `output` is a path or a binary file.

        - `carry` names the input columns to copy to the output. `["*"]` copies them all.
        - `format` is "csv", "parquet" or "jsonl". By default, it follows the suffix of the output's name.

        The other options are those of `predict`.
        """
        from vicinal.files.writing import write_tables

        text = ref_text(ref)
        fields = predict_fields(**options)
        warnings: list[DataWarning] = []

        def predict_parts() -> Iterator[pa.Table]:
            pinned_ref = text
            rows_done = 0
            for part in read_file(file, lambda: self._expected_columns(text), whole=False):
                carried = _select_carried(part.cells, as_list(carry))
                prediction = to_prediction(self._query("Predict", pinned_ref, part, fields, rows_done))
                pinned_ref = f"{model_name_of(text)}:{prediction.version}"
                rows_done += len(part.cells)
                warnings.extend(prediction.warnings)
                yield _join_columns(carried, prediction.to_arrow())

        write_tables(predict_parts(), output, format)
        return merge_warnings(warnings)

    def predict_stream(self, ref: Ref, batches: Iterable[Any], **options: Any) -> Iterator[Prediction]:
        """Predict batches of rows over one streaming call, and yield a `Prediction` for each batch, in order.

        Each batch takes the same forms as the `data` of `predict`, and must fit in one message. The options are those
        of `predict`. An error ends the stream, and nothing is retried.
        """
        text = ref_text(ref)
        fields = predict_fields(**options)
        unanswered: deque[InputTable] = deque()

        def requests() -> Iterator[api.PredictRequest]:
            for data in batches:
                source = self._read_rows(text, data)
                # Only the index and the warnings are needed again, so the cells are let go.
                unanswered.append(source._replace(cells=[]))
                yield self._build_query("Predict", text, source.names, source.cells, 0, fields)

        replies = self._transport.converse("PredictStream", requests())
        return (to_prediction(decode_reply(reply).with_input(unanswered.popleft())) for reply in replies)

    def neighbors(
        self, ref: Ref, data: Any, *, k: int | None = None, radius: float | None = None, rows: bool = False
    ) -> Neighbors:
        """Find the stored rows that are nearest to each row of `data`, and return them as `Neighbors`.

        - `k` is how many to find for each row. By default, it is the model's own k.
        - `radius` finds the rows within that distance instead. `k` then limits their number, by default to 1,000.
        - `rows=True` adds the stored rows themselves.
        """
        fields = {"k": k, "radius": radius, "rows": bool(rows)}
        check_fields(api.NeighborsRequest, fields)
        text = ref_text(ref)
        source = self._read_rows(text, data)
        if rows or radius is not None:
            # A reply has the form of its request, and the SDK reads these two kinds of answer only from Arrow.
            source = source._replace(cells=to_arrow(source.names, source.cells))
        result = self._query("Neighbors", text, source, fields)
        return Neighbors(result.arrays, result.classes, result.version, result.warnings)

    def explain(self, ref: Ref, data: Any) -> Explanation:
        """Predict each row of `data`, and return an `Explanation` that says why each got its prediction.

        `data` takes the same forms as in `predict`.
        """
        text = ref_text(ref)
        source = self._read_rows(text, data)
        replies: list[api.ExplainResponse] = []
        rows_done = 0
        part_rows = _ROWS_EXPLAINED_AT_ONCE
        while rows_done < len(source.cells) or not replies:
            part = first_part(source.cells[rows_done : rows_done + part_rows])
            try:
                request = self._build_query("Explain", text, source.names, part, rows_done, {})
                reply = self._transport.call("Explain", request)
            except ResourceExhausted:
                if len(part) <= 1:
                    raise
                part_rows = smaller_part_size(len(part))
                continue
            replies.append(reply)
            rows_done += len(part)
            # The version that explained the first part explains the others.
            text = f"{reply.name}:{reply.version}"
        return to_explanation(replies, source)

    def _read_rows(self, ref: str, data: Any) -> InputTable:
        return read_data(data, lambda: self._expected_columns(ref))

    def _query(
        self, method: str, ref: str, source: InputTable, fields: dict[str, Any], rows_before: int = 0
    ) -> QueryResult:
        """Call Predict or Neighbors for a table. `rows_before` counts the rows of the same file that came before it."""

        def send_part(part_ref: str, cells: Cells, first_row: int) -> Any:
            request = self._build_query(method, part_ref, source.names, cells, rows_before + first_row, fields)
            return self._transport.call(method, request)

        return query_in_parts(send_part, ref, source).with_input(source)

    def _build_query(
        self, method: str, ref: str, names: Names, cells: Cells, first_row: int, fields: dict[str, Any]
    ) -> Any:
        """Build the request for one part of a table. The server numbers the part's rows from `first_row`."""
        min_revision = self._revisions.get(model_name_of(ref), 0)
        message = _REQUEST_CLASSES[method](ref=ref, min_revision=min_revision, first_row=first_row, **fields)
        try:
            write_table(message.table, names, cells)
        except ValueError as error:
            raise InvalidArgument(f"A value cannot be sent: {error}") from None
        return message


def _select_carried(table: pa.Table, wanted: list[str]) -> pa.Table:
    """Return the input columns to copy to the output. A name matches exactly or, failing that, in any letter case."""
    names = table.column_names
    columns = [as_written(column, origin_of(field)) for column, field in zip(table.columns, table.schema, strict=True)]
    table = pa.table(columns, names)
    if wanted == ["*"]:
        return table
    # An exact spelling comes second, so that it wins over another column's folded name.
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    indices = []
    for name in wanted:
        spelling = spellings.get(name, spellings.get(name.casefold()))
        if spelling is None:
            raise InvalidArgument(f"The file has no column {name!r} to carry. It has: {', '.join(names[:30])}.", name)
        indices.append(names.index(spelling))
    return table.select(indices)


def _join_columns(inputs: pa.Table, predictions: pa.Table) -> pa.Table:
    """Put the input columns before the predictions. One whose name is taken gets `input_` before it."""
    input_names = [f"input_{name}" if name in predictions.column_names else name for name in inputs.column_names]
    return pa.table(inputs.columns + predictions.columns, input_names + predictions.column_names)
