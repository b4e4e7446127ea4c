"""A stored version, loaded and validated. The other modules of this folder use it to answer and to make changes."""

from typing import Any

import numpy as np

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.capabilities import AcceptsSequences, Generative, IntervalPredictor, Searchable
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DamagedModel, InputError, NewerFormat, quote, require
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.state import Level, unpack
from vicinal_models.core.task import TASKS, Classification
from vicinal_models.data.encoding import Encoder
from vicinal_models.evaluation.conformal import stored_residuals
from vicinal_models.evaluation.decision import DecisionPolicy, DecisionRule
from vicinal_models.features.steps import FeaturePipeline
from vicinal_models.storage.record import Manifest, Record
from vicinal_models.storage.review import Review
from vicinal_models.storage.stored_rows import ReadSegment, batches_of, in_sorted_classes, read_batch

_MAX_SERIAL = 2**62


class Model:
    """The parts that a row passes through: the encoder, the feature steps, the predictor and the decision rule.

    It never changes, so several threads may use it at once.
    """

    def __init__(
        self,
        record: Record,
        encoder: Encoder,
        features: FeaturePipeline,
        predictor: Algorithm[Any],
        residuals: Array | None,
    ) -> None:
        self.record = record
        self.task = record.make_task()
        self.encoder = encoder
        self.features = features
        self.predictor = predictor
        # A regressor's sorted held-out errors, for conformal intervals.
        self.residuals = residuals
        # The predictor again, under each capability that it has: testing for a protocol in every call is too slow.
        self.searchable = predictor if isinstance(predictor, Searchable) else None
        self.generative = predictor if isinstance(predictor, Generative) else None
        self.interval_predictor = predictor if isinstance(predictor, IntervalPredictor) else None
        if self.searchable is None:
            self._class_totals = np.array(record.class_totals)
        else:
            rows = self.searchable.stored_rows()
            require(rows.count == record.rows, "rows")
            self._class_totals = rows.class_counts
        self.stored_rule = self._load_rule() if isinstance(self.task, Classification) else None
        self._check_calibration()
        gives_probabilities = predictor.has_probabilities or record.calibration is not None
        self.has_probabilities = self.task.has_classes and gives_probabilities

    @classmethod
    def load(cls, manifest: Manifest, read: ReadSegment) -> Model:
        """Load a stored version, which may have come from any file. `read` returns the segment that has a digest."""
        record = manifest.record
        levels = manifest.state.levels
        state = unpack(levels.get("algorithm", Level()), read)
        algorithm = _find_algorithm(record)
        if issubclass(algorithm, Searchable):
            batch = in_sorted_classes(record, read_batch(record, list(batches_of(manifest).values()), read))
            require(len(batch.values) == record.rows and batch.serials.max() < record.next_serial < _MAX_SERIAL, "rows")
            state["cases"] = batch
        if "review" in levels:
            # Only to refuse a damaged one now, and not in a later evaluation.
            Review.load(unpack(levels["review"], read), len(record.columns))
        residuals = stored_residuals(unpack(levels["residuals"], read)) if "residuals" in levels else None
        feature_state = unpack(levels["features"], read) if "features" in levels else {}
        features = FeaturePipeline(algorithm.feature_steps, record.columns, feature_state)
        try:
            params = algorithm.Params.parse(record.params)
        except InputError:
            raise DamagedModel("its parameters do not suit its algorithm") from None
        predictor = algorithm(params, features.output_columns, record.make_task(), state)
        return cls(record, Encoder(record.columns, record.full_width()), features, predictor, residuals)

    @property
    def has_text_ids(self) -> bool:
        return self.searchable is not None and self.searchable.stored_rows().has_text_ids

    def require_searchable(self) -> Searchable:
        """Return the predictor if it keeps rows, and otherwise refuse the call."""
        if self.searchable is None:
            raise InputError(f"A {self.record.algorithm} model keeps no rows to search or to remove.")
        return self.searchable

    def rule(self, policy: DecisionPolicy) -> DecisionRule:
        """Make the decision rule for a call's policy, whose parts take the place of the stored ones."""
        if not isinstance(self.task, Classification):
            raise InputError("`priors`, `costs` and `reject_cost` are for classification.")
        return DecisionRule(policy.overriding(self.record.policy), self.record.classes, self._class_totals)

    def _load_rule(self) -> DecisionRule:
        totals = self._class_totals
        require(len(totals) == self.task.class_count and totals.min() >= 0, "classes")
        require(0 < totals.sum() < np.inf, "classes")
        try:
            return self.rule(self.record.policy)
        except InputError:
            raise DamagedModel("its priors or costs do not suit its classes") from None

    def _check_calibration(self) -> None:
        calibration = self.record.calibration
        if calibration is not None:
            require(self.task.has_classes and len(calibration.biases) in (0, self.task.class_count), "calibration")
            require(bool(calibration.floor) == self.predictor.has_probabilities, "calibration")


def _find_algorithm(record: Record) -> type[Algorithm[Any]]:
    """Return a record's algorithm, once the record's task, columns and classes are known to suit it."""
    if record.algorithm not in ALGORITHMS:
        raise NewerFormat(f"this Vicinal has no algorithm {quote(record.algorithm)}. Upgrade Vicinal")
    algorithm = ALGORITHMS[record.algorithm]
    require(record.task in algorithm.tasks, "task and algorithm")

    names = {column.name for column in record.columns}
    require(len(names) == len(record.columns) > 0, "columns")
    for column in record.columns:
        require(column.range is None or column.range[0] <= column.range[1] < LARGEST, "columns")
        is_sequence = column.kind == "sequence"
        require(is_sequence == (column.channels > 0), "columns")
        require(not is_sequence or issubclass(algorithm, AcceptsSequences), "columns")

    require(bool(record.classes) == TASKS[record.task].has_classes, "classes")
    label_types = {type(label) for label in record.classes}
    require(len(label_types) <= 1 and record.classes == sorted(set(record.classes)), "classes")
    return algorithm
