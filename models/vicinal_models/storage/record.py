"""What is recorded about a model, and the manifest that joins that to its stored state."""

import json
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError

from vicinal_formats.format import Format
from vicinal_models.core.errors import DamagedModel, DataWarning, NewerFormat
from vicinal_models.core.schema import Column, unnamed_width
from vicinal_models.core.state import Level, State, pack
from vicinal_models.core.task import TASKS, Label, Task, TaskName
from vicinal_models.data.weights import ClassWeights
from vicinal_models.evaluation.calibration import Calibration
from vicinal_models.evaluation.decision import NO_POLICY, DecisionPolicy

FORMAT = 2
VERSION = version("vicinal")


class Lineage(BaseModel):
    """Where a version that an update made comes from. The numbers are versions of its name."""

    model_config = ConfigDict(extra="forbid")

    trained: int
    parent: int
    # Every version from this one on that shares its training is an ancestor, whose later changes it lists.
    since: int


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid")

    algorithm: str
    task: TaskName
    params: dict[str, Any]
    columns: list[Column]
    target: str | None
    classes: list[Label]
    id_column: str | None
    keep: list[str]
    metrics: dict[str, float]
    validation: str
    details: dict[str, Any]
    warnings: list[DataWarning]
    rows: PositiveInt
    data_hash: str
    seed: int
    training_seconds: float
    vicinal_version: str
    # Above the serial number of every row that it has had.
    next_serial: NonNegativeInt
    # Stored rows number their classes as they first came. If that is not sorted order, each one's place.
    class_places: list[int] = []
    lineage: Lineage | None = None
    policy: DecisionPolicy = NO_POLICY
    calibration: Calibration | None = None
    weight_column: str | None = None
    class_weights: ClassWeights = None
    # Each class's weight in training. An algorithm that keeps its rows counts them instead.
    class_totals: list[float] = []
    # The rest came with format 2. The counts are of the table that made this version, by training or by an update.
    target_format: Format | None = None
    weight_format: Format | None = None
    rows_read: NonNegativeInt | None = None
    rows_left_out: dict[str, NonNegativeInt] = {}
    # What `metrics` would be if every row got the same answer.
    baseline: dict[str, float] = {}
    # The settings that the training was asked for, by their names in the API.
    spec: dict[str, Any] | None = None
    # The weight that counts as one row. It is under 1 where the training's weights were scaled up.
    weight_unit: float = Field(1.0, gt=0, le=1)

    def make_task(self) -> Task:
        return TASKS[self.task](self.classes)

    def full_width(self) -> int | None:
        """How many columns its training table had, if they had no names."""
        if self.target is None:
            return None
        return unnamed_width([self.target, *(column.name for column in self.columns)])


class Manifest(BaseModel):
    """Its state has the level `algorithm`; if that keeps rows, `cases`, with a level for each batch; and for a
    regression with held-out errors, `residuals`. The level `review` serves evaluations and reports.
    """

    model_config = ConfigDict(extra="forbid")

    format: int
    record: Record
    state: Level

    def to_bytes(self) -> bytes:
        return json.dumps(self.model_dump(exclude_defaults=True), separators=(",", ":")).encode()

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
