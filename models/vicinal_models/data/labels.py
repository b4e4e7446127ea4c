"""The target column: which task it asks for, and its labels with their types."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_formats.categories import BOOLEANS, UNSEEN, CategoryIndex, find_categories, fold, plain_name
from vicinal_formats.format import Format
from vicinal_formats.metadata import MIXED
from vicinal_formats.missing import MISSING_MARKS, PROGRAM_MARKS, without_marks
from vicinal_formats.number_columns import Shapes, cast_plain
from vicinal_formats.numbers import PLAIN, is_plain, parse
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import DataWarning, InputError, quote, quote_all, suggest
from vicinal_models.core.schema import LARGEST, Column, Kind
from vicinal_models.core.target import Target
from vicinal_models.core.task import TASKS, Label, Task, TaskName
from vicinal_models.data import cells
from vicinal_models.data.column_formats import TableMarks, declared_format, number_format
from vicinal_models.data.encoding import encode_column
from vicinal_models.data.raw_column import RawColumn
from vicinal_models.data.spans import check_span
from vicinal_models.data.text_kinds import kind_of_text
from vicinal_models.data.type_inference import spelling_warnings

MAX_CLASSES = 10_000

_PLAUSIBLE_TEXT_CLASSES = 20


class NoTargets(InputError):
    """No row has a target."""


class Outcomes(NamedTuple):
    target: Target  # of the rows in `known`
    known: Array
    warnings: list[DataWarning]
    format: Format | None = None


class _Labels(NamedTuple):
    """A column's distinct labels, with None for a missing one, and each row's place among them."""

    values: list[Any]
    places: Array


def read_target(raw: RawColumn, task: TaskName | None, marks: TableMarks, as_written: bool = False) -> Outcomes:
    """For a training. With `as_written`, each text is a class, however it is spelt."""
    _check_type(raw, task)
    if pa.types.is_dictionary(raw.cells.type) and task is None:
        task = "classification"
    kind = "categorical" if as_written else _kind(raw, task)
    format, numbers = declared_format(raw), None
    if task == "regression" or kind == "numeric":
        format, typed = number_format(raw, marks)
        if task != "classification" or raw.is_text:
            numbers = encode_column(Column(name=raw.name, kind="numeric"), raw._replace(cells=typed))
            task = task or _task_of_numbers(raw.name, numbers[~np.isnan(numbers)])
        if numbers is not None and task == "regression":
            check_span(raw.name, numbers)
            return _outcomes(raw, task, numbers, [], format)

    labels, warnings = _distinct_labels(raw), list[DataWarning]()
    if raw.is_text and kind != "categorical":
        labels = _retyped(labels, kind, None if format.unit else numbers)
    elif raw.is_text:
        counts = zip(labels.values, np.bincount(labels.places).tolist(), strict=True)
        present = {label: count for label, count in counts if label is not None}
        found = find_categories(present, None in labels.values, are_labels=True, as_written=as_written)
        format = replace(format, case_sensitive=found.format.case_sensitive)
        labels, warnings = _spelt_as(labels, found.names, format), spelling_warnings(raw.name, found)
    outcomes = _outcomes(raw, "classification", *_coded(raw, labels), format)
    return outcomes._replace(warnings=warnings + outcomes.warnings)


def read_known_target(raw: RawColumn, classes: Sequence[Label], format: Format | None) -> Outcomes:
    """For a trained model, by its target's format. Labels must be of the type of its `classes`, if it has any."""
    raw = raw.without(format.missing if format else ())
    as_numbers = Column(name=raw.name, kind="numeric", format=format)
    _check_type(raw, None if classes else "regression")
    if not classes:
        return _outcomes(raw, "regression", encode_column(as_numbers, raw), [], format)
    like, labels = classes[0], _distinct_labels(raw)
    if isinstance(like, str):
        labels = labels if format is None else _spelt_as(labels, list(map(str, classes)), format)
    elif raw.text() is not None:
        is_boolean = isinstance(like, bool)
        numbers = encode_column(as_numbers.model_copy(update={"kind": "boolean"}) if is_boolean else as_numbers, raw)
        labels = _retyped(labels, "boolean" if is_boolean else "numeric", numbers, keep_spelling=False)
    values = [_converted(label, type(like)) for label in labels.values]
    for place, label in enumerate(values):
        if label is not None and type(label) is not type(like):
            reason = f"is not of the type of the model's labels, such as {quote(like)}."
            raise raw.error(int(np.argmax(labels.places == place)), reason)
    return _outcomes(raw, "classification", *_coded(raw, labels._replace(values=values)), format)


def _outcomes(raw: RawColumn, task: TaskName, values: Array, labels: list[Label], format: Format | None) -> Outcomes:
    """`values` has NaN, or for labels -1, where a row has no target."""
    name, known = raw.name, ~np.isnan(values) if task == "regression" else values >= 0
    if not known.any():
        raise NoTargets(f"No row has a value in the target column {quote(name)}.", name)
    warnings = []
    if absent := int((~known).sum()):
        message = f"Left out {absent} of {len(known)} rows, which have no {quote(name)}."
        warnings.append(DataWarning("missing_target", message, name, raw.first_row + int(np.argmin(known)), absent))
    return Outcomes(Target(values[known], TASKS[task](labels), name), np.flatnonzero(known), warnings, format)


def no_target(table: pa.Table, task: Task) -> Outcomes:
    """With no target to tell them by, rows that are wholly empty are left out."""
    is_empty = np.ones(len(table), bool)
    for column in table.columns:
        is_blank = pc.is_null(column, nan_is_null=True)
        if cells.is_text(column.type):
            is_blank = pc.or_kleene(is_blank, pc.equal(column, ""))
        is_empty &= is_blank.to_numpy(zero_copy_only=False)
        if not is_empty.any():
            break
    rows, warnings = np.flatnonzero(~is_empty), []
    if not len(rows):
        raise InputError("The table has no rows that are not empty.")
    if empty := len(table) - len(rows):
        message = f"Left out {empty} of {len(table)} rows, which are empty."
        warnings.append(DataWarning("empty_rows", message, None, int(np.argmax(is_empty)), empty))
    return Outcomes(Target.absent(len(rows), task), rows, warnings)


def rows_left_out(outcomes: Outcomes, rows_read: int) -> dict[str, int]:
    """How many rows are not among the known ones, by the reason."""
    reasons = {"missing_target": "no target", "empty_rows": "empty"}
    counts = {reasons[notice.code]: notice.rows for notice in outcomes.warnings if notice.code in reasons}
    counts["zero weight"] = rows_read - len(outcomes.known) - sum(counts.values())
    return {reason: count for reason, count in counts.items() if count}


class LabelFinder:
    """The place of a label that is written as text. A model's labels are all of one type, so text is enough."""

    def __init__(self, labels: Sequence[Label], where: str) -> None:
        self._where, self._are_text = where, isinstance(labels[0], str)
        self._places = {self._name(str(label)): place for place, label in enumerate(labels)}

    def _name(self, text: str) -> str:
        return text if self._are_text else plain_name(text)

    def __call__(self, text: str) -> int:
        if self._name(text) not in self._places:
            raise InputError(f"{self._where}: there is no class {quote(text)}. {suggest(text, self._places)}")
        return self._places[self._name(text)]


def for_each_class(given: Mapping[str, float], labels: Sequence[Label], where: str, default: float = np.nan) -> Array:
    """A number of 0 or more for each class, from those given by label."""
    numbers, find = np.full(len(labels), float(default)), LabelFinder(labels, where)
    for text, number in given.items():
        if not 0 <= number <= LARGEST:
            raise InputError(f"{where}: {quote(text)} has {number}, but needs a finite number of 0 or more.")
        numbers[find(text)] = number
    if absent := [label for label, number in zip(labels, numbers, strict=True) if np.isnan(number)]:
        raise InputError(f"{where} must name every class, and lacks {quote_all(absent)}.")
    return numbers


def _check_type(raw: RawColumn, task: TaskName | None) -> None:
    if cells.is_moment(raw.cells.type):
        raise InputError(f"The target {quote(raw.name)} holds timestamps. Convert it to numbers or text.", raw.name)
    if raw.origin == MIXED and raw.is_text and task != "regression" and cast_plain(raw.cells) is None:
        row = max(pc.index(cells.matches(without_marks(raw.cells), PLAIN), False).as_py(), 0)
        raise InputError(
            f"The target {quote(raw.name)} mixes text with other types. Row {raw.first_row + row} (counting from 0) "
            f"has {quote(raw.cells[row].as_py())}. Send one type.",
            raw.name,
            raw.first_row + row,
        )


def _kind(raw: RawColumn, task: TaskName | None) -> Kind:
    """Whether the target holds numbers, booleans in text, or other labels."""
    if not raw.is_text:
        return "numeric" if cells.is_number(raw.cells.type) else "categorical"
    plain = cast_plain(raw.cells)
    blanks = raw.cells.null_count + pc.equal(raw.cells, "").true_count
    # pandas leaves a column of numbers as text only if it has marks such as ? or $. Others were meant as text.
    if raw.origin is None and plain is not None and plain.null_count == blanks:
        different = pc.count_distinct(plain).as_py()
        if task is None and different > max(_PLAUSIBLE_TEXT_CLASSES, len(plain) // 2):
            raise _ask_for_task(raw.name, f"{different} different numbers, sent as text, in {len(plain)} rows")
        return "categorical"
    kind = kind_of_text(raw)[0]
    if kind == "numeric" and task == "classification" and plain is None:
        # A word among them is a class of its own, and no typo.
        shapes = Shapes(without_marks(raw.cells).drop_null()).texts
        return kind if all((number := parse(shape)) and not number.unit for shape in shapes) else "categorical"
    return kind if kind == "numeric" or (kind == "boolean" and raw.origin is not None) else "categorical"


def _task_of_numbers(name: str, numbers: Array) -> TaskName:
    if not np.array_equal(numbers, np.floor(numbers)):
        return "regression"
    values = np.unique(numbers)
    repeated = len(numbers) >= 1.5 * len(values)
    if len(values) <= 10 and repeated:
        return "classification"
    if len(values) > 100 and not (repeated and values[-1] - values[0] + 1 == len(values)):
        return "regression"
    raise _ask_for_task(name, f"{len(values)} different whole numbers in {len(numbers)} rows")


def _ask_for_task(name: str, contents: str) -> InputError:
    return InputError(
        f"The target {quote(name)} has {contents}, which could be classes or quantities. "
        "Set `task` to 'classification' or 'regression'.",
        name,
    )


def _distinct_labels(raw: RawColumn) -> _Labels:
    """Only those that some row has."""
    values, places = cells.distinct(raw.as_written())
    is_used = np.bincount(places) > 0
    if (count := int(is_used.sum())) > MAX_CLASSES + 1:
        raise InputError(
            f"The target {quote(raw.name)} has {count:,} classes; the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, set `task` to 'regression'.",
            raw.name,
        )
    used = (values[place] for place in np.flatnonzero(is_used).tolist())
    labels = [None if value is None or value == "" or value != value else _as_label(value) for value in used]
    return _Labels(labels, (np.cumsum(is_used) - 1)[places])


def _as_label(value: Any) -> Label:
    """A decimal is a whole number if its column has no digits after the point."""
    if isinstance(value, Label):
        return value
    return int(value) if value.as_tuple().exponent >= 0 else float(value)


def _retyped(labels: _Labels, kind: Kind, numbers: Array | None, keep_spelling: bool = True) -> _Labels:
    """Text as booleans or numbers. `numbers` has each row's, unless the labels are to stay text.

    With `keep_spelling`, plain numbers that would not be written back as they came stay text, such as +1 and 1.10.
    """
    texts = [None if text is None or text.strip() in MISSING_MARKS else text for text in labels.values]
    present = [text for text in texts if text is not None]
    if kind == "boolean" and numbers is None:
        return labels._replace(values=[text and BOOLEANS[text.strip().lower()] for text in texts])
    if numbers is None:
        return labels._replace(values=texts)
    if kind == "numeric" and all(as_integer(text) is not None for text in present):
        return labels._replace(values=[text and int(text) for text in texts])
    by_label = np.empty(len(texts))
    by_label[labels.places] = numbers
    values = [None if text is None else number for text, number in zip(texts, by_label.tolist(), strict=True)]
    are_plain = all(is_plain(text) and float(text) == value for text, value in zip(texts, values, strict=True) if text)
    if keep_spelling and are_plain:
        is_faithful = all(text in (str(float(text)), plain_name(text)) and abs(float(text)) < 2**53 for text in present)
        return labels._replace(values=values if is_faithful else texts)
    return labels._replace(values=[value if value is None or kind == "numeric" else bool(value) for value in values])


def _spelt_as(labels: _Labels, classes: Sequence[str], format: Format) -> _Labels:
    """Each label as the class of which it is a spelling. New labels that are spellings of each other become one."""
    index, new = CategoryIndex(classes, format), dict[str, str]()

    def spelt(label: Any) -> Any:
        if label is None:
            return None
        # A class 007 comes back from pandas as 7.
        code = index.find_spelling(label) if isinstance(label, str) else index.find(label)
        is_mark = isinstance(label, str) and label.strip() in PROGRAM_MARKS
        if code != UNSEEN and not (is_mark and label not in classes):
            return classes[int(code)]
        if is_mark:
            return None
        return new.setdefault(fold(label, format.case_sensitive), label) if isinstance(label, str) else label

    return labels._replace(values=[spelt(label) for label in labels.values])


def _converted(label: Any, kind: type) -> Any:
    """2 for a model whose labels are 1.0 and 2.0, and the other way round."""
    if kind is float and type(label) is int:
        return float(label)
    return int(label) if kind is int and type(label) is float and label.is_integer() else label


def _coded(raw: RawColumn, labels: _Labels) -> tuple[Array, list[Label]]:
    """Each row's place among the sorted labels, or -1 where it has none; and those labels."""
    for place, label in enumerate(labels.values):
        if label in (np.inf, -np.inf) or (isinstance(label, int) and not -(2**63) <= label < 2**63):
            raise raw.error(int(np.argmax(labels.places == place)), "is too large for a label. Send it as text.")
    classes = sorted({label for label in labels.values if label is not None})
    code_of = {label: code for code, label in enumerate(classes)}
    return np.array([code_of.get(label, -1) for label in labels.values], np.int32)[labels.places], classes


def as_integer(text: str) -> int | None:
    """The 64-bit integer that is written just so, if there is one."""
    digits = text.removeprefix("-")
    if digits.isascii() and digits.isdigit() and len(digits) <= 19 and str(int(text)) == text:
        return int(text) if abs(int(text)) < 2**63 else None
    return None
