"""`Evaluation` and `Comparison` are the results of `evaluate` and `compare`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vicinal._records import to_warning
from vicinal._warnings import DataWarning
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.values import Array, read_value

_PER_CLASS_METRICS = ("precision", "recall", "f1", "support")


@dataclass(eq=False)
class Evaluation:
    """A version's scores on labelled rows.

    `metrics` has the scores by name, and `intervals` has a 95% confidence interval for each of the main ones.
    `baseline` has the scores that one fixed answer would get. `seen` is the fraction of the rows that the model was
    trained on: unless it is 0, the scores are optimistic.

    For a classifier, `confusion[true, decided]` is the confusion matrix, in the order of `classes`, and
    `per_class[label]` has a class's precision, recall, f1 and support. Each bin of `calibration` has the probability
    that the model `claimed`, the frequency that was `observed`, and its number of `rows`.

    For a regression, `predicted` and `residuals` have up to 1,000 of the rows.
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
    calibration: list[dict[str, float]] = field(repr=False)
    predicted: Array = field(repr=False)
    residuals: Array = field(repr=False)

    def figures(self) -> list[tuple[Any, ...]]:
        """Return a row for each metric: its name, its value, the two ends of its interval, and its baseline."""
        rows = []
        for name, value in self.metrics.items():
            low, high = self.intervals.get(name, (None, None))
            rows.append((name, value, low, high, self.baseline.get(name)))
        return rows

    def to_pandas(self) -> Any:
        """Return `figures()` as a pandas table."""
        import pandas

        return pandas.DataFrame(self.figures(), columns=["metric", "value", "low", "high", "baseline"])


@dataclass(eq=False)
class Comparison:
    """The outcome of a paired test of two versions on the same rows.

    `difference` is the first version's mean `loss` minus the second's, and `interval` is its 95% confidence interval.
    `test` names the test that gave `p_value`. `first` and `second` have each version's own `Evaluation`.

    `better` is the reference of the better version if the p-value is under 0.05, and neither version was trained on
    the rows. Otherwise it is None. `verdict` says the same in a sentence.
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
        trained_on_rows = [evaluation.ref for evaluation in (self.first, self.second) if evaluation.seen]
        if trained_on_rows:
            return f"No verdict: {' and '.join(trained_on_rows)} learned from these rows. Compare on others."
        evidence = f"p = {self.p_value:.2g}, by {self.test} on {self.first.rows:,} rows"
        if self.better:
            return f"{self.better} is better ({evidence})."
        return f"Neither is shown to be better ({evidence})."


def to_evaluation(message: api.Evaluation) -> Evaluation:
    classes = [read_value(label) for label in message.classes.values]
    metrics = message.figures
    per_class = {
        label: {name: getattr(message, name)[index] for name in _PER_CLASS_METRICS}
        for index, label in enumerate(classes)
    }
    return Evaluation(
        ref=f"{message.name}:{message.version}",
        version=message.version,
        rows=message.rows,
        metrics={metric.name: metric.value for metric in metrics},
        seen=message.seen,
        warnings=[to_warning(warning) for warning in message.warnings],
        intervals={metric.name: (metric.low, metric.high) for metric in metrics if metric.HasField("low")},
        baseline={metric.name: metric.baseline for metric in metrics if metric.HasField("baseline")},
        classes=classes,
        confusion=np.array(message.confusion[:]).reshape(len(classes), -1) if message.confusion else None,
        per_class=per_class,
        calibration=[
            {"claimed": point.claimed, "observed": point.observed, "rows": point.rows} for point in message.calibration
        ],
        predicted=np.array(message.predicted[:]),
        residuals=np.array(message.residuals[:]),
    )


def to_comparison(message: api.Evaluation) -> Comparison:
    comparison = message.comparison
    return Comparison(
        better=comparison.better or None,
        loss=comparison.loss,
        difference=comparison.difference,
        interval=(comparison.low, comparison.high),
        p_value=comparison.p_value,
        test=comparison.test,
        first=to_evaluation(message),
        second=to_evaluation(comparison.other),
    )
