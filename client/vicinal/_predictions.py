"""`Prediction` is the result of `predict`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal._batching import QueryResult
from vicinal._warnings import DataWarning
from vicinal.wire.values import Array


@dataclass(eq=False)
class Prediction:
    """A model's predictions for a table, as NumPy arrays with one entry for each row.

    `values` has the predicted labels or numbers, and `version` is the version that gave them. `probabilities` and
    `log_likelihoods` have a column for each of `classes`. `lower` and `upper` bound a prediction interval.

    A row that the model declined to classify (the reject option) is True in `rejected`, and None in `values`. Where
    there are costs, `risk` is the expected cost of the decision. A field that was not asked for is None.
    """

    values: Array
    probabilities: Array | None
    classes: Array | None
    ids: Array | None
    version: int
    warnings: list[DataWarning]
    rejected: Array
    risk: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    log_likelihoods: Array | None = None
    log_evidence: Array | None = None
    _has_reject_option: bool = field(default=False, repr=False)
    _index: Any = field(default=None, repr=False)

    def columns(self) -> dict[str, Array]:
        """Return the fields that are set as one-dimensional arrays, by column name.

        A matrix gives a column for each class, such as `probability_yes`.
        """
        columns = {
            "id": self.ids,
            "prediction": self.values,
            "rejected": self.rejected if self._has_reject_option else None,
            "risk": self.risk,
            "lower": self.lower,
            "upper": self.upper,
            "log_evidence": self.log_evidence,
        }
        for prefix, matrix in [("probability", self.probabilities), ("log_likelihood", self.log_likelihoods)]:
            if matrix is not None and self.classes is not None:
                labels = self.classes.tolist()
                columns |= {f"{prefix}_{label}": column for label, column in zip(labels, matrix.T, strict=True)}
        return {name: column for name, column in columns.items() if column is not None}

    def to_arrow(self) -> pa.Table:
        """Return `columns()` as an Arrow table."""
        columns = self.columns()
        if self.classes is not None:
            # The column has the labels' type even if every row was declined.
            columns["prediction"] = pa.array(self.values, pa.array(self.classes).type)
        return pa.table(columns)

    def to_pandas(self) -> Any:
        """Return `columns()` as a pandas table. If the rows came from a pandas table, it has that table's index."""
        import pandas

        return pandas.DataFrame(self.columns(), index=self._index)


def to_prediction(result: QueryResult) -> Prediction:
    """Build a `Prediction` from a reply's arrays, and turn class indices into labels."""
    arrays = dict(result.arrays)
    classes = result.classes
    values = arrays.pop("values")
    has_reject_option = "rejected" in arrays
    if has_reject_option and classes is not None:
        rejected = arrays.pop("rejected").astype(bool)
        # A rejected row gets the index -1, which picks the None at the end.
        classes_then_none = np.append(classes, [None])
        values = classes_then_none[np.where(rejected, -1, values.astype(int))]
    else:
        rejected = np.zeros(len(values), bool)
        if classes is not None:
            values = classes[values]
    probabilities = arrays.pop("probabilities", None)
    ids = arrays.pop("ids", None)
    return Prediction(
        values,
        probabilities,
        classes,
        ids,
        result.version,
        result.warnings,
        rejected,
        **arrays,
        _has_reject_option=has_reject_option,
        _index=result.pandas_index,
    )
