"""A trained model, loaded: how it answers a caller's table."""

import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_models.base import Algorithm
from vicinal_models.batches import Batch
from vicinal_models.bayes.generative import Generative, log_evidence
from vicinal_models.cargo import echo_ids
from vicinal_models.catalogue import ALGORITHMS
from vicinal_models.decision import REJECTED, Policy, Rule
from vicinal_models.encoding import Encoder, decode_column
from vicinal_models.intervals import half_width, stored_residuals
from vicinal_models.kernels import Array
from vicinal_models.neighbors.case_based import MAX_K, CaseBased
from vicinal_models.problems import DamagedModel, InputError, Notice, listing, quote, require
from vicinal_models.quality.review import Review
from vicinal_models.record import Manifest, NewerFormat, Record
from vicinal_models.schema import Estimate, RawTable
from vicinal_models.state import Level, State, unpack
from vicinal_models.stored_rows import Read, batches_of, in_sorted_classes, read_batch

DEFAULT_RADIUS_CAP = 1000

_SHARES_AT_ONCE = 2**22


class Prediction(NamedTuple):
    estimate: Estimate
    ids: Any
    notices: list[Notice]
    # Whatever else there is for each row, by its name in the API.
    extras: dict[str, Array]
    encoded: Array


class Neighbors(NamedTuple):
    """The first three are (queries, k) or, for a radius, flat, with `counts` for each query in turn."""

    ids: Array
    distances: Array
    targets: Array | None
    counts: Array | None
    truncated: Array | None
    rows: pa.Table | None
    notices: list[Notice]


class Model:
    def __init__(
        self,
        record: Record,
        predictor: Algorithm[Any],
        residuals: Array | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.record, self.predictor, self._residuals = record, predictor, residuals
        self.encoder = encoder or Encoder(record.columns, record.full_width())
        self._totals = np.array(record.class_totals)
        if isinstance(predictor, CaseBased):
            require(predictor.cases.count == record.rows, "rows")
            self._totals = predictor.cases.class_counts
        self._rule = None
        if record.task == "classification":
            require(len(self._totals) == len(record.classes) and self._totals.min() >= 0, "classes")
            require(0 < self._totals.sum() < np.inf, "classes")
            try:
                self._rule = self.rule(record.policy)
            except InputError:
                raise DamagedModel("its priors or costs do not suit its classes") from None
        if calibration := record.calibration:
            require(record.classes and len(calibration.biases) in (0, len(record.classes)), "calibration")
            require(bool(calibration.floor) == predictor.has_probabilities, "calibration")

    @classmethod
    def of(cls, record: Record, state: State, residuals: Array | None = None) -> "Model":
        """From an algorithm's state, with its rows as `cases` if it keeps them."""
        algorithm = _checked_algorithm(record)
        try:
            params = algorithm.Params.parse(record.params)
        except InputError:
            raise DamagedModel("its parameters do not suit its algorithm") from None
        return cls(record, algorithm(params, record.columns, len(record.classes), state), residuals)

    @classmethod
    def load(cls, manifest: Manifest, read: Read) -> "Model":
        record = manifest.record
        state = unpack(manifest.state.levels.get("algorithm", Level()), read)
        if issubclass(_checked_algorithm(record), CaseBased):
            batch = in_sorted_classes(record, read_batch(record, list(batches_of(manifest).values()), read))
            require(len(batch.values) == record.rows and batch.serials.max() < record.next_serial < 2**62, "rows")
            state["cases"] = batch
        if review := manifest.state.levels.get("review"):
            Review.load(unpack(review, read), len(record.columns))
        residuals = manifest.state.levels.get("residuals")
        return cls.of(record, state, None if residuals is None else stored_residuals(unpack(residuals, read)))

    @property
    def searcher(self) -> CaseBased[Any]:
        if not isinstance(self.predictor, CaseBased):
            raise InputError(f"A {self.record.algorithm} model keeps no rows to search or to remove.")
        return self.predictor

    def changed(self, record: Record, batch: Batch) -> "Model":
        """The model of `record`, which is this one after `batch`. They share most of their memory."""
        place_of = {label: place for place, label in enumerate(record.classes)}
        places = np.array([place_of[label] for label in self.record.classes], np.int32)
        predictor = self.searcher.changed(in_sorted_classes(record, batch), places, len(record.classes))
        if record.columns != self.record.columns:
            return Model(record, predictor, self._residuals)
        record = record.model_copy(update={"columns": self.record.columns})
        return Model(record, predictor, self._residuals, self.encoder)

    def descendant(self, version: int, manifest: Manifest, read: Read) -> "Model":
        """A later version, from this one, which is `version`, and from the batches written since."""
        later = [level for name, level in batches_of(manifest).items() if name > version]
        batch = read_batch(manifest.record, later, read)
        return self.changed(manifest.record, batch.take(np.flatnonzero(batch.serials >= self.record.next_serial)))

    def warm(self) -> None:
        """Run each kernel once, so that no caller waits for one to compile or load."""
        for count in (1, 2):
            blank = RawTable(None, [[column.range and column.range[0] for column in self.record.columns]] * count)
            if self.record.task != "lookup":
                self.predict(blank, self.has_probabilities, self._rule if self.has_probabilities else None)
                with suppress(InputError):
                    self.predict(blank, False, interval=0.5)
                with suppress(InputError):
                    self.predict(blank, False, likelihoods=True)
            if isinstance(self.predictor, CaseBased):
                self.neighbors(blank, 1)

    @property
    def has_probabilities(self) -> bool:
        return bool(self.record.classes) and (self.predictor.has_probabilities or self.record.calibration is not None)

    def rule(self, policy: Policy) -> Rule:
        """How to decide under a call's policy, whose parts take the place of the stored ones."""
        if self.record.task != "classification":
            raise InputError("`priors`, `costs` and `reject_cost` are for classification.")
        return Rule(policy.over(self.record.policy), self.record.classes, self._totals)

    def predict(
        self,
        raw: RawTable,
        probabilities: bool,
        rule: Rule | None = None,
        interval: float | None = None,
        likelihoods: bool = False,
    ) -> Prediction:
        record, predictor = self.record, self.predictor
        if record.task == "lookup":
            raise InputError("This model was trained with no target, so it only finds neighbours.")
        # A rule that was asked for is applied even if it is plain, which is how its kernel gets warm.
        rule = rule or (self._rule if self._rule and not self._rule.is_plain else None)
        if (probabilities or rule) and not self.has_probabilities:
            raise InputError(
                "This model was trained with `calibrate` off, so it has no probabilities to give or to decide by."
                if record.task == "classification"
                else f"A {record.task} model gives no probabilities. Ask without them."
            )
        values, notices = self.encoder.encode(raw)
        ids = None if record.id_column is None else echo_ids(raw, record.id_column, integers=not self._has_text_ids())
        calibration = record.calibration
        if probabilities or rule or (calibration and calibration.biases):
            estimate, extras = self._decided(values, probabilities, rule)
        else:
            estimate, extras = predictor.predict(values, False), {}
        if interval is not None:
            extras["lower"], extras["upper"] = self._interval(values, estimate.values, interval)
        if likelihoods:
            extras |= self._likelihoods(values, rule or self._rule)
        return Prediction(estimate, ids, notices, extras, values)

    def probabilities(self, values: Array) -> Array:
        """For encoded rows, under the stored priors."""
        shares = self._decided(values, True, self._rule if self._rule and self._rule.has_priors else None)[
            0
        ].probabilities
        assert shares is not None
        return shares

    def _decided(self, values: Array, probabilities: bool, rule: Rule | None) -> tuple[Estimate, dict[str, Array]]:
        """Probabilities that were not asked for are held for only some of the rows at a time."""
        size = max(len(values) if probabilities else _SHARES_AT_ONCE // len(self.record.classes), 1)
        parts, risks = [], []
        for start in range(0, max(len(values), 1), size):
            estimate = self.predictor.predict(values[start : start + size], True)
            if self.record.calibration:
                self.record.calibration.apply(estimate)
            if rule:
                risks.append(rule.decide(estimate))
            parts.append(estimate if probabilities else Estimate(estimate.values))
        estimate = parts[0] if len(parts) == 1 else Estimate.joined(parts)
        extras = {"risk": np.concatenate(risks)} if rule and rule.has_risk else {}
        return estimate, extras | ({"rejected": estimate.values == REJECTED} if rule and rule.declines else {})

    def _interval(self, values: Array, answers: Array, level: float) -> tuple[Array, Array]:
        if not 0 < level < 1:
            raise InputError(f"`interval` is {level}, but must be between 0 and 1, such as 0.9.")
        if bounds := self.predictor.interval(values, level):
            return bounds
        if self.record.task != "regression":
            raise InputError("`interval` is for regression. Ask for `probabilities` instead.")
        width = half_width(self._residuals, level)
        return answers - width, answers + width

    def _likelihoods(self, values: Array, rule: Rule | None) -> dict[str, Array]:
        if rule is None or not isinstance(self.predictor, Generative):
            able = listing(name for name, each in ALGORITHMS.items() if issubclass(each, Generative))
            raise InputError(f"A {self.record.algorithm} model has no likelihoods. These have: {able}.")
        logs = self.predictor.log_likelihoods(values)
        return {"log_likelihoods": logs, "log_evidence": log_evidence(logs, rule.priors)}

    def _has_text_ids(self) -> bool:
        return isinstance(self.predictor, CaseBased) and self.predictor.cases.groups[0].has_text_ids

    def neighbor_count(self, k: int | None, radius: float | None) -> int:
        """The most neighbours that a query gets."""
        own, rows = self.searcher.k, self.record.rows
        if radius is not None and not 0 <= radius < np.inf:
            raise InputError(f"`radius` is {radius}, but must be a finite distance of 0 or more.")
        if k is None:
            return min(rows, MAX_K, own if radius is None else DEFAULT_RADIUS_CAP)
        if not 1 <= k <= (min(rows, MAX_K) if radius is None else MAX_K):
            limit = f"the model's {rows} rows" if rows <= MAX_K and radius is None else f"{MAX_K:,}"
            raise InputError(f"k is {k}, but must be between 1 and {limit}.")
        return min(k, rows)

    def neighbors(self, raw: RawTable, k: int | None, radius: float | None = None, rows: bool = False) -> Neighbors:
        k, searcher = self.neighbor_count(k, radius), self.searcher
        values, notices = self.encoder.encode(raw)
        as_ids = not (rows or searcher.shortlist or self._has_text_ids())
        counts = truncated = None
        if radius is None:
            keys, distances, targets, _ = searcher.nearest(values, k, as_ids=as_ids)
        else:
            (keys, distances, targets, counts), truncated = searcher.within(values, radius, k, as_ids=as_ids)
            if truncated.any():
                message = f"More than {k:,} rows lie within the radius, so only the nearest {k:,} are given."
                notices.append(
                    Notice(
                        "radius_capped", message, None, raw.first_row + int(np.argmax(truncated)), int(truncated.sum())
                    )
                )
        return Neighbors(
            keys if as_ids else searcher.cases.ids_of(keys),
            distances,
            None if self.record.task == "lookup" else targets,
            counts,
            truncated,
            self._as_table(searcher.cases.take(keys.ravel())) if rows else None,
            notices,
        )

    def _as_table(self, batch: Batch) -> pa.Table:
        record = self.record
        columns = {} if record.id_column is None else {record.id_column: batch.ids}
        columns |= {
            column.name: decode_column(column, values)
            for column, values in zip(record.columns, batch.values.T, strict=True)
        }
        if record.target is not None:
            columns[record.target] = pa.array(record.classes).take(batch.targets) if record.classes else batch.targets
        return pa.table(columns | dict(zip(record.keep, batch.kept, strict=True)))

    def holdings(self) -> dict[int, int]:
        """The bytes that it holds, by the identity of what holds them, since versions share some."""
        held: dict[int, int] = {}
        held[id(self)] = _size(vars(self), set(), held)
        return held

    def memory(self) -> int:
        return sum(self.holdings().values())


def _checked_algorithm(record: Record) -> type[Algorithm[Any]]:
    if record.algorithm not in ALGORITHMS:
        raise NewerFormat(f"this Vicinal has no algorithm {quote(record.algorithm)}. Upgrade Vicinal")
    require(record.task in ALGORITHMS[record.algorithm].tasks, "task and algorithm")
    require(len({column.name for column in record.columns}) == len(record.columns) > 0, "columns")
    require(
        all(column.range is None or column.range[0] <= column.range[1] < 1e100 for column in record.columns), "columns"
    )
    require(bool(record.classes) == (record.task in ("classification", "clustering")), "classes")
    takes_lists = "sequences" in ALGORITHMS[record.algorithm].capabilities
    require(all(bool(each.channels) == (each.kind == "sequence") <= takes_lists for each in record.columns), "columns")
    require(
        len({type(label) for label in record.classes}) <= 1 and record.classes == sorted(set(record.classes)), "classes"
    )
    return ALGORITHMS[record.algorithm]


def _size(value: Any, counted: set[int], large: dict[int, int]) -> int:
    """The size of the small things that `value` reaches. Large arrays go into `large` instead."""
    if isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
        value = value.base
    if id(value) in counted or callable(value):
        return 0
    counted.add(id(value))
    if isinstance(value, np.ndarray | pa.Array):
        if value.nbytes < 4096:
            return 112 + int(value.nbytes)
        large[id(value)] = value.nbytes
        return 0
    inner = getattr(value, "__dict__", value)
    if isinstance(inner, list | tuple) and len(inner) > 64:
        # Names, with the tables that look them up: too many to visit for each version of a stream.
        large[id(value)] = len(inner) * (sys.getsizeof(inner[0]) + 100)
        return 0
    parts = inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list | tuple) else ()
    return sys.getsizeof(inner) + sum(_size(part, counted, large) for part in list(parts))
