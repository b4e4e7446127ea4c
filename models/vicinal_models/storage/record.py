"""A version's record, which says what the model is, and its manifest, which joins the record to the stored state.

The fields of these classes are the stored format, so their names cannot change.
"""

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

# The format of the manifests that this release writes. It also reads all earlier ones.
FORMAT = 2
VERSION = version("vicinal")


class Lineage(BaseModel):
    """The ancestry of a version that an update made. Each field is the number of a version with the same name."""

    model_config = ConfigDict(extra="forbid")

    # The version whose training this one descends from.
    trained: int
    # The version that was updated.
    parent: int
    # Every version of that training from this number on is an ancestor, and the batches list all the changes since.
    since: int


class Record(BaseModel):
    """Everything that is stored about a version, except its fitted state and its rows."""

    model_config = ConfigDict(extra="forbid")

    algorithm: str
    task: TaskName
    # With every automatic choice resolved.
    params: dict[str, Any]
    columns: list[Column]
    target: str | None
    # Sorted, and empty unless the answers are classes.
    classes: list[Label]
    id_column: str | None
    # The columns that are stored with each row, to be returned with its neighbours.
    keep: list[str]
    metrics: dict[str, float]
    # How the rows were held out for `metrics`, in words.
    validation: str
    details: dict[str, Any]
    warnings: list[DataWarning]
    rows: PositiveInt
    data_hash: str
    seed: int
    training_seconds: float
    vicinal_version: str
    # It is above the serial number of every row that the model has ever had.
    next_serial: NonNegativeInt
    # Stored rows number their classes in order of arrival. If that is not sorted order: each one's index in `classes`.
    class_places: list[int] = []
    # None for a version that a training made.
    lineage: Lineage | None = None
    policy: DecisionPolicy = NO_POLICY
    calibration: Calibration | None = None
    weight_column: str | None = None
    class_weights: ClassWeights = None
    # Each class's total weight in training. An algorithm that keeps its rows counts them instead.
    class_totals: list[float] = []

    # The fields below came with format 2.
    target_format: Format | None = None
    weight_format: Format | None = None
    # These two count the rows of the table that made this version, by training or by an update.
    rows_read: NonNegativeInt | None = None
    rows_left_out: dict[str, NonNegativeInt] = {}
    # What `metrics` would be if every row got the same answer.
    baseline: dict[str, float] = {}
    # The settings that the training was asked for, by their names in the API.
    spec: dict[str, Any] | None = None
    # The weight that counts as one row. It is under 1 where the training's weights were scaled up.
    weight_unit: float = Field(1.0, gt=0, le=1)

    def make_task(self) -> Task:
        """Make the task object, with this version's classes."""
        return TASKS[self.task](self.classes)

    def full_width(self) -> int | None:
        """Return the number of columns in the training table if they had no names, and otherwise None."""
        if self.target is None:
            return None
        return unnamed_width([self.target, *(column.name for column in self.columns)])


class Manifest(BaseModel):
    """A stored version's JSON document: its record, and the levels of its state, which name the segments.

    The state's levels are:

    - `algorithm`: what the fit returned.
    - `features`: the fitted feature steps, if there are any.
    - `cases`: for an algorithm that keeps its rows, a level for each batch of them (`stored_rows.py`).
    - `residuals`: for a regression with held-out errors, what its conformal intervals need.
    - `review`: what evaluations and reports need (`review.py`).
    """

    model_config = ConfigDict(extra="forbid")

    format: int
    record: Record
    state: Level

    def to_bytes(self) -> bytes:
        """Write the manifest as compact JSON, without the fields that have their default values."""
        return json.dumps(self.model_dump(exclude_defaults=True), separators=(",", ":")).encode()

    @classmethod
    def parse(cls, text: str | bytes) -> Manifest:
        """Read a manifest that may come from any file. It raises `NewerFormat` or `DamagedModel` if it cannot."""
        try:
            content = json.loads(text)
            # This comes before validation, to which a newer format's fields would look like damage.
            if content["format"] > FORMAT:
                raise NewerFormat(
                    f"it has format {content['format']}, and this Vicinal reads up to {FORMAT}. Upgrade Vicinal"
                )
            return cls.model_validate(content)
        except ValidationError, json.JSONDecodeError, UnicodeError, KeyError, TypeError, RecursionError:
            raise DamagedModel("its manifest cannot be read") from None


def pack_model(record: Record, state: State) -> tuple[Manifest, dict[str, bytes]]:
    """Return a model's stored form: its manifest, and its segments by their digests."""
    segments: dict[str, bytes] = {}
    manifest = Manifest(format=FORMAT, record=record, state=pack(state, segments))
    return manifest, segments
