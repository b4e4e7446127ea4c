"""The calls that ask a model about rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from vicinal._answers import Gathered, Neighbors, Prediction, gather, merged_warnings, one_reply
from vicinal._calls.base import Calls, Costs, Priors, Ref, text_of
from vicinal._data import Source, file_parts, parts, read_data
from vicinal._explanations import Explanation, to_explanation
from vicinal._records import DataWarning
from vicinal._requests import predict_options, request
from vicinal._security import FilePath
from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.files.options import File
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.names import name_of
from vicinal.wire.tables import Cells, Names, to_arrow, write_table
from vicinal_formats.metadata import as_written, origin_of

_EXPLAINED_AT_ONCE = 2048


class AskingCalls(Calls):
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
        """Predict a file of any size, in order and by one version, and give the warnings.

        `carry` names columns to copy through, or is ["*"]. `format` is "csv", "parquet" or "jsonl"; by default
        as the output's name ends. The other options are those of `predict`.
        """
        from vicinal.files.writing import write_tables

        text, fields, warnings = text_of(ref), predict_options(**options), list[DataWarning]()

        def answered() -> Iterator[pa.Table]:
            pinned, done = text, 0
            for part in file_parts(file, lambda: self._expected(text), whole=False):
                carried = _carried(part.table, [carry] if isinstance(carry, str) else carry)
                found = self._gather("Predict", api.PredictRequest, pinned, Source.of(part), fields, done).prediction()
                pinned, done = f"{name_of(text)}:{found.version}", done + len(part.table)
                warnings.extend(found.warnings)
                answers = found.to_arrow()
                names = [f"input_{name}" if name in answers.column_names else name for name in carried.column_names]
                yield pa.table(carried.columns + answers.columns, names + answers.column_names)

        write_tables(answered(), output, format)
        return merged_warnings(warnings)

    def predict_stream(self, ref: Ref, batches: Iterable[Any], **options: Any) -> Iterator[Prediction]:
        """A `Prediction` for each batch, in order, over one call. The options are those of `predict`.

        Each batch must fit in one message. An error ends the stream, and nothing is retried.
        """
        text, fields = text_of(ref), predict_options(**options)
        unanswered = deque[Source]()

        def requests() -> Iterator[api.PredictRequest]:
            for data in batches:
                source = read_data(data, lambda: self._expected(text))
                unanswered.append(source._replace(cells=[]))
                yield self._question(api.PredictRequest, text, source.names, source.cells, 0, fields)

        replies = self._transport.converse("PredictStream", requests())
        return (one_reply(reply).about(unanswered.popleft()).prediction() for reply in replies)

    def neighbors(
        self, ref: Ref, data: Any, *, k: int | None = None, radius: float | None = None, rows: bool = False
    ) -> Neighbors:
        """The k stored rows nearest to each row of `data`; by default, the model's own k.

        With `radius`, those within it: at most k, by default 1,000. With `rows`, also the rows themselves.
        """
        options = {"k": k, "radius": radius, "rows": bool(rows)}
        request(api.NeighborsRequest, **options)
        found = self._ask("Neighbors", api.NeighborsRequest, ref, data, **options)
        return Neighbors(found.answer, found.classes, found.version, found.warnings)

    def explain(self, ref: Ref, data: Any) -> Explanation:
        """Why each row of `data` gets its answer."""
        text = text_of(ref)
        source = read_data(data, lambda: self._expected(text))
        names, cells = source.names, source.cells
        replies, done, size = list[api.ExplainResponse](), 0, _EXPLAINED_AT_ONCE
        while done < len(cells) or not replies:
            part = next(parts(cells[done : done + size]))[1]
            try:
                replies.append(
                    self._transport.call("Explain", self._question(api.ExplainRequest, text, names, part, done, {}))
                )
            except ResourceExhausted:
                if not (size := len(part) // 4 + (1 < len(part) < 4)):
                    raise
            else:
                text, done = f"{replies[0].name}:{replies[0].version}", done + len(part)
        return to_explanation(replies, source)

    def _ask(self, method: str, kind: Callable[..., Any], ref: Ref, data: Any, **options: Any) -> Gathered:
        text = text_of(ref)
        source = read_data(data, lambda: self._expected(text))
        if options.get("rows") or options.get("radius") is not None:
            source = source._replace(cells=to_arrow(source.names, source.cells))
        return self._gather(method, kind, text, source, options, 0)

    def _gather(
        self, method: str, kind: Callable[..., Any], ref: str, source: Source, options: dict[str, Any], done: int
    ) -> Gathered:
        def ask(ref: str, cells: Cells, first_row: int) -> Any:
            return self._transport.call(
                method, self._question(kind, ref, source.names, cells, done + first_row, options)
            )

        return gather(ask, ref, source).about(source)

    def _question(
        self, kind: Callable[..., Any], ref: str, names: Names, cells: Cells, first_row: int, options: dict[str, Any]
    ) -> Any:
        message = kind(ref=ref, min_revision=self._revisions.get(name_of(ref), 0), first_row=first_row, **options)
        try:
            write_table(message.table, names, cells)
        except ValueError as error:
            raise InvalidArgument(f"A value cannot be sent: {error}") from None
        return message


def _carried(table: pa.Table, wanted: Sequence[str]) -> pa.Table:
    names = table.column_names
    columns = zip(table.columns, table.schema, strict=True)
    table = pa.table([as_written(column, origin_of(field)) for column, field in columns], names)
    if list(wanted) == ["*"]:
        return table
    spellings = {name.casefold(): name for name in names} | dict(zip(names, names, strict=True))
    for name in wanted:
        if name not in spellings and name.casefold() not in spellings:
            raise InvalidArgument(f"The file has no column {name!r} to carry. It has: {', '.join(names[:30])}.", name)
    return table.select([names.index(spellings.get(name) or spellings[name.casefold()]) for name in wanted])
