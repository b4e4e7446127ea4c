"""Reading the target column, and deciding whether it calls for classification or regression."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats import arrow_types
from vicinal_formats.categories import find_categories
from vicinal_formats.format import Format
from vicinal_formats.metadata import MIXED
from vicinal_formats.missing import marks_to_null
from vicinal_formats.number_columns import Shapes, cast_plain
from vicinal_formats.numbers import PLAIN_PATTERN, parse
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote
from vicinal_models.core.schema import Column, Kind
from vicinal_models.core.task import REGRESSION, Classification, Label, TaskName
from vicinal_models.data import cells
from vicinal_models.data.column_categories import spelling_warnings
from vicinal_models.data.column_formats import TableMarks, declared_format, number_format
from vicinal_models.data.encoding import encode_column
from vicinal_models.data.labels import LabelColumn
from vicinal_models.data.outcomes import Outcomes, keep_rows_with_target
from vicinal_models.data.precision import check_range
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.text_kinds import detect_text_kind

# Whole numbers look like class codes if few are distinct and they repeat, and like quantities if many are distinct.
_FEW_INTEGERS = 10
_MANY_INTEGERS = 100
_MIN_ROWS_PER_CODE = 1.5
# Numbers that were sent as text are classes, but the caller is asked if there are more than this and few repeat.
_MAX_UNQUESTIONED_TEXT_CLASSES = 20


def read_target(raw: RawColumn, task: TaskName | None, marks: TableMarks, as_written: bool = False) -> Outcomes:
    """Read a training's target, and detect the task if it is None. With `as_written`, each spelling is a class."""
    _check_type(raw, task)
    if task is None and pa.types.is_dictionary(raw.cells.type):
        task = "classification"
    kind = "categorical" if as_written else _detect_target_kind(raw, task)
    if kind == "numeric" or task == "regression":
        return _read_numeric_target(raw, task, marks)

    format = declared_format(raw)
    labels = LabelColumn.of(raw)
    if not raw.is_text:
        return _classification_outcomes(labels, format)
    if kind == "boolean":
        return _classification_outcomes(labels.without_missing_marks().parse_booleans(), format)

    categories = find_categories(labels.row_counts(), None in labels.values, are_labels=True, as_written=as_written)
    format = replace(format, case_sensitive=categories.format.case_sensitive)
    outcomes = _classification_outcomes(labels.respell(categories.names, format), format)
    return outcomes._replace(warnings=spelling_warnings(raw.name, categories) + outcomes.warnings)


def _read_numeric_target(raw: RawColumn, task: TaskName | None, marks: TableMarks) -> Outcomes:
    """Read a target of numbers, which may be quantities or class labels."""
    format, typed = number_format(raw, marks)
    if task == "classification" and not raw.is_text:
        return _classification_outcomes(LabelColumn.of(raw), format)

    numbers = encode_column(Column(name=raw.name, kind="numeric"), raw.with_cells(typed))
    if task is None:
        task = _detect_task(raw.name, numbers[~np.isnan(numbers)])
    if task == "regression":
        check_range(raw.name, numbers)
        return _regression_outcomes(raw, numbers, format)

    labels = LabelColumn.of(raw)
    if raw.is_text:
        labels = labels.without_missing_marks()
        # Labels such as $5 stay text.
        if not format.unit:
            labels = labels.to_numbers(numbers, keep_spelling=True)
    return _classification_outcomes(labels, format)


def read_known_target(raw: RawColumn, classes: Sequence[Label], format: Format | None) -> Outcomes:
    """Read the target of new rows by a trained model's format. Labels must have the type of its `classes`, if any."""
    if format is not None:
        raw = raw.with_marks_as_null(format.missing)

    def encode_as(kind: Kind) -> Array:
        return encode_column(Column(name=raw.name, kind=kind, format=format), raw)

    if not classes:
        _check_type(raw, "regression")
        return _regression_outcomes(raw, encode_as("numeric"), format)

    _check_type(raw, "classification")
    example = classes[0]
    labels = LabelColumn.of(raw)
    if isinstance(example, str):
        # A version in storage format 1 has no format, and matches spellings exactly.
        if format is not None:
            labels = labels.respell([str(label) for label in classes], format)
    elif raw.text() is not None:
        labels = labels.without_missing_marks()
        if isinstance(example, bool):
            labels = labels.to_booleans(encode_as("boolean"))
        else:
            labels = labels.to_numbers(encode_as("numeric"), keep_spelling=False)
    return _classification_outcomes(labels.to_type_of(example), format)


def _regression_outcomes(raw: RawColumn, numbers: Array, format: Format | None) -> Outcomes:
    return keep_rows_with_target(raw, REGRESSION, numbers, ~np.isnan(numbers), format)


def _classification_outcomes(labels: LabelColumn, format: Format | None) -> Outcomes:
    classes, class_codes = labels.encode()
    return keep_rows_with_target(labels.raw, Classification(classes), class_codes, class_codes >= 0, format)


def _check_type(raw: RawColumn, task: TaskName | None) -> None:
    """Refuse timestamps, and labels that mix text with other types."""
    if arrow_types.is_date_or_timestamp(raw.cells.type):
        raise InputError(f"The target {quote(raw.name)} holds timestamps. Convert it to numbers or text.", raw.name)
    if raw.origin == MIXED and raw.is_text and task != "regression" and cast_plain(raw.cells) is None:
        is_number = cells.fullmatch(marks_to_null(raw.cells), PLAIN_PATTERN)
        row = max(pc.index(is_number, False).as_py(), 0)
        raise InputError(
            f"The target {quote(raw.name)} mixes text with other types. Row {raw.first_row + row} (counting from 0) "
            f"has {quote(raw.cells[row].as_py())}. Send one type.",
            raw.name,
            raw.first_row + row,
        )


def _detect_target_kind(raw: RawColumn, task: TaskName | None) -> Kind:
    """Return "numeric" for numbers, "boolean" for booleans written as text, and "categorical" for other labels."""
    if not raw.is_text:
        return "numeric" if arrow_types.is_number(raw.cells.type) else "categorical"
    is_typed_text = raw.origin is None
    plain_numbers = cast_plain(raw.cells)
    blank_count = raw.cells.null_count + pc.equal(raw.cells, "").true_count
    # pandas leaves a column of numbers as text only if it has marks such as ? or $. Others were meant as text.
    if is_typed_text and plain_numbers is not None and plain_numbers.null_count == blank_count:
        distinct_count = pc.count_distinct(plain_numbers).as_py()
        row_count = len(plain_numbers)
        if task is None and distinct_count > max(_MAX_UNQUESTIONED_TEXT_CLASSES, row_count // 2):
            raise _ambiguous_task(raw.name, f"{distinct_count} different numbers, sent as text, in {row_count} rows")
        return "categorical"

    kind, _ = detect_text_kind(raw)
    if kind == "numeric":
        # Among the labels of a classification, a word is a class of its own and not a typo.
        has_word_labels = task == "classification" and plain_numbers is None and _has_words(raw.cells)
        return "categorical" if has_word_labels else "numeric"
    if kind == "boolean" and not is_typed_text:
        return "boolean"
    return "categorical"


def _has_words(text: pa.Array) -> bool:
    """Return whether any value is not a number, or has a unit."""
    parsed = (parse(shape) for shape in Shapes(marks_to_null(text).drop_null()).texts)
    return any(number is None or number.unit for number in parsed)


def _detect_task(name: str, numbers: Array) -> TaskName:
    """Decide whether numbers are class codes or quantities. Raises an error if they could be either."""
    if not np.array_equal(numbers, np.floor(numbers)):
        return "regression"
    values = np.unique(numbers)
    do_values_repeat = len(numbers) >= _MIN_ROWS_PER_CODE * len(values)
    if len(values) <= _FEW_INTEGERS and do_values_repeat:
        return "classification"
    if len(values) > _MANY_INTEGERS:
        are_consecutive = values[-1] - values[0] + 1 == len(values)
        if not (do_values_repeat and are_consecutive):
            return "regression"
    raise _ambiguous_task(name, f"{len(values)} different whole numbers in {len(numbers)} rows")


def _ambiguous_task(name: str, contents: str) -> InputError:
    return InputError(
        f"The target {quote(name)} has {contents}, which could be classes or quantities. "
        "Set `task` to 'classification' or 'regression'.",
        name,
    )
