"""A trained model: what is recorded about it, and how it answers a caller's table."""

import json
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from vicinal_models import cells
from vicinal_models.base import Estimate
from vicinal_models.catalogue import ALGORITHMS
from vicinal_models.encoding import Encoder
from vicinal_models.ids import echo_ids, ids_from_state, take_ids
from vicinal_models.kernels import Array
from vicinal_models.problems import DamagedModel, InputError, Notice, quote, require
from vicinal_models.schema import Column, Label, RawTable, Task
from vicinal_models.state import Level, State, pack, unpack

FORMAT = 1

MAX_K = 10_000


class NewerFormat(ValueError):
    """A later release stored this model."""


class Record(BaseModel):
    """All that is known of a model besides its arrays."""

    model_config = ConfigDict(extra="forbid")

    algorithm: str
    task: Task
    params: dict[str, Any]
    columns: list[Column]
    target: str
    classes: list[Label]
    id_column: str | None
    metrics: dict[str, float]
    validation: str
    details: dict[str, Any]
    warnings: list[Notice]
    rows: PositiveInt
    data_hash: str
    seed: int
    training_seconds: float
    vicinal_version: str


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int
    record: Record
    state: Level

    def to_bytes(self) -> bytes:
        return json.dumps(self.model_dump(), separators=(",", ":")).encode()

    @classmethod
    def parse(cls, text: str | bytes) -> "Manifest":
        try:
            content = json.loads(text)
            if content["format"] > FORMAT:
                raise NewerFormat(
                    f"it has format {content['format']}, and this Vicinal reads up to {FORMAT}. Upgrade Vicinal"
                )
            return cls.model_validate(content)
        except (ValidationError, json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError):
            raise DamagedModel("its manifest cannot be read") from None


def pack_model(record: Record, state: State) -> tuple[Manifest, dict[str, bytes]]:
    segments: dict[str, bytes] = {}
    return Manifest(format=FORMAT, record=record, state=pack(state, segments)), segments


class Prediction(NamedTuple):
    estimate: Estimate
    ids: Any
    notices: list[Notice]


class Neighbors(NamedTuple):
    ids: Array
    distances: Array
    targets: Array
    notices: list[Notice]


class Model:
    def __init__(self, record: Record, state: State) -> None:
        if record.algorithm not in ALGORITHMS:
            raise NewerFormat(f"this Vicinal has no algorithm {quote(record.algorithm)}. Upgrade Vicinal")
        algorithm = ALGORITHMS[record.algorithm]
        names = {column.name for column in record.columns}
        require(len(names) == len(record.columns) > 0, "columns")
        require(bool(record.classes) == (record.task == "classification"), "classes")
        require(len({type(label) for label in record.classes}) <= 1, "classes")
        require(all(isinstance(state.get(name, {}), dict) for name in ("algorithm", "ids")), "parts")
        try:
            params = algorithm.Params.parse(record.params)
        except InputError:
            raise DamagedModel("its parameters do not suit its algorithm") from None
        self.record = record
        self._encoder = Encoder(record.columns)
        self._predictor = algorithm(params, record.columns, len(record.classes), state.get("algorithm", {}))
        if "neighbors" in algorithm.capabilities:
            require(getattr(self._predictor, "rows", None) == record.rows, "rows")
        self._ids = ids_from_state(state["ids"], record.rows) if "ids" in state else None

    @classmethod
    def load(cls, manifest: Manifest, read: Callable[[str], bytes]) -> "Model":
        return cls(manifest.record, unpack(manifest.state, read))

    def warm(self) -> None:
        """Run each kernel once, so that no caller waits for one to compile or load."""
        blank = RawTable(None, [[None] * len(self.record.columns)])
        self.predict(blank, bool(self.record.classes))
        if "neighbors" in self._predictor.capabilities:
            self.neighbors(blank, 1)

    def predict(self, raw: RawTable, probabilities: bool) -> Prediction:
        if probabilities and not self.record.classes:
            raise InputError("A regression model gives no probabilities. Ask without them.")
        values, notices = self._encoder.encode(raw)
        ids = None
        if self.record.id_column is not None:
            text = self._ids is not None and cells.is_text(self._ids.type)
            ids = echo_ids(raw, self.record.id_column, integers=not text)
        return Prediction(self._predictor.predict(values, probabilities), ids, notices)

    def neighbor_count(self, k: int | None) -> int:
        if "neighbors" not in self._predictor.capabilities:
            raise InputError(f"A {self.record.algorithm} model keeps no rows, so it has no neighbours.")
        k = self.record.params["k"] if k is None else k
        if not 1 <= k <= min(self.record.rows, MAX_K):
            limit = f"the model's {self.record.rows} rows" if self.record.rows <= MAX_K else f"{MAX_K:,}"
            raise InputError(f"k is {k}, but must be between 1 and {limit}.")
        return k

    def neighbors(self, raw: RawTable, k: int | None) -> Neighbors:
        k = self.neighbor_count(k)
        values, notices = self._encoder.encode(raw)
        rows, distances, targets = self._predictor.neighbors(values, k)
        return Neighbors(rows if self._ids is None else take_ids(self._ids, rows), distances, targets, notices)

    def memory(self) -> int:
        """The bytes that this model holds."""
        return _size(vars(self), set())


def _size(value: Any, counted: set[int]) -> int:
    if isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
        value = value.base
    if id(value) in counted or callable(value):
        return 0
    counted.add(id(value))
    if isinstance(value, np.ndarray | pa.Array):
        return int(value.nbytes)
    inner = getattr(value, "__dict__", value)
    parts = inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list | tuple) else ()
    return sys.getsizeof(inner) + sum(_size(part, counted) for part in parts)
