"""What `evaluate` and `compare` give."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vicinal._records import DataWarning, to_warning
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import Array, read_value


@dataclass(eq=False)
class Evaluation:
    """`intervals` has a 95% interval for each of the main `metrics`, and `baseline` what one fixed answer gets.

    `confusion[true, decided]` goes by `classes`. `per_class[label]` has its precision, recall, f1 and support.
    `seen` is the share of the rows that the model was trained on: unless it is 0, the metrics flatter it.
    """

    ref: str
    version: int
    rows: int
    metrics: dict[str, float]
    seen: float
    warnings: list[DataWarning]
    intervals: dict[str, tuple[float, float]] = field(repr=False)
    baseline: dict[str, float] = field(repr=False)
    classes: list[Any] = field(repr=False)
    confusion: Array | None = field(repr=False)
    per_class: dict[Any, dict[str, float]] = field(repr=False)
    # Each has the probability `claimed`, the share `observed`, and its `rows`.
    calibration: list[dict[str, float]] = field(repr=False)
    # For up to 1,000 rows of a regression.
    predicted: Array = field(repr=False)
    residuals: Array = field(repr=False)

    def figures(self) -> list[tuple[Any, ...]]:
        """Each metric's name, value, interval and baseline."""
        return [
            (name, value, *self.intervals.get(name, (None, None)), self.baseline.get(name))
            for name, value in self.metrics.items()
        ]

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.figures(), columns=["metric", "value", "low", "high", "baseline"])


@dataclass(eq=False)
class Comparison:
    """`difference` is the first's mean `loss` less the second's, with a 95% `interval`.

    `better` is a version's reference if the p-value is under 0.05, and neither was trained on the rows.
    """

    better: str | None
    loss: str
    difference: float
    interval: tuple[float, float]
    p_value: float
    test: str
    first: Evaluation = field(repr=False)
    second: Evaluation = field(repr=False)

    @property
    def verdict(self) -> str:
        if trained := [each.ref for each in (self.first, self.second) if each.seen]:
            return f"No verdict: {' and '.join(trained)} learned from these rows. Compare on others."
        grounds = f"p = {self.p_value:.2g}, by {self.test} on {self.first.rows:,} rows"
        return f"{self.better} is better ({grounds})." if self.better else f"Neither is shown to be better ({grounds})."


def to_evaluation(message: api.Evaluation) -> Evaluation:
    classes, figures = [read_value(label) for label in message.classes.values], message.figures
    columns = ("precision", "recall", "f1", "support")
    return Evaluation(
        ref=f"{message.name}:{message.version}",
        version=message.version,
        rows=message.rows,
        metrics={each.name: each.value for each in figures},
        seen=message.seen,
        warnings=[to_warning(warning) for warning in message.warnings],
        intervals={each.name: (each.low, each.high) for each in figures if each.HasField("low")},
        baseline={each.name: each.baseline for each in figures if each.HasField("baseline")},
        classes=classes,
        confusion=np.array(message.confusion[:]).reshape(len(classes), -1) if message.confusion else None,
        per_class={label: {name: getattr(message, name)[at] for name in columns} for at, label in enumerate(classes)},
        calibration=[
            {"claimed": each.claimed, "observed": each.observed, "rows": each.rows} for each in message.calibration
        ],
        predicted=np.array(message.predicted[:]),
        residuals=np.array(message.residuals[:]),
    )


def to_comparison(message: api.Evaluation) -> Comparison:
    found = message.comparison
    figures = found.loss, found.difference, (found.low, found.high), found.p_value, found.test
    return Comparison(found.better or None, *figures, to_evaluation(message), to_evaluation(found.other))
