"""The target column: which task it asks for, and its labels with their types."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models import cells
from vicinal_models.encoding import encode_column, usable_column
from vicinal_models.inference import read_kind, similar_values
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, Notice, bad_cell, listing, quote, suggest
from vicinal_models.schema import FROM_FILE, LARGEST, MIXED, Column, Label, Target, Task, origin

MAX_CLASSES = 10_000


class NoTargets(InputError):
    """No row has a target."""


class Outcomes(NamedTuple):
    task: Task
    target: Target  # of the rows in `known`
    known: Array
    notices: list[Notice]


def read_target(
    table: pa.Table, name: str, task: Task | None, like: Label | None = None, first_row: int = 0
) -> Outcomes:
    """With `like`, the labels must be of its type."""
    place = table.column_names.index(name)
    array, source = usable_column(table, place), origin(table.field(place))
    if pa.types.is_dictionary(array.type) and task is None:
        task = "classification"
    if cells.is_moment(array.type):
        raise InputError(f"The target {quote(name)} holds timestamps. Convert it to numbers or text.", name)
    kind = _kind(name, array, source, task) if not isinstance(like, str) else "categorical"
    if task == "regression" or (task is None and kind == "numeric"):
        values = encode_column(Column(name=name, kind="numeric"), array, first_row)
        known = ~np.isnan(values)
        task = task or _task_of_numbers(name, values[known])
    task = task or "classification"
    labels: list[Label] = []
    if task == "classification":
        labels, values = _code(name, array, kind if source else None, like, first_row)
        known = values >= 0
    if not known.any():
        raise NoTargets(f"No row has a value in the target column {quote(name)}.", name)
    notices = similar_values(name, labels)
    if absent := int((~known).sum()):
        message = f"Left out {absent} of {len(known)} rows, which have no {quote(name)}."
        notices.append(Notice("missing_target", message, name, first_row + int(np.argmin(known)), absent))
    return Outcomes(task, Target(values[known], labels, name), np.flatnonzero(known), notices)


def no_target(rows: int) -> Outcomes:
    return Outcomes("lookup", Target(np.zeros(rows)), np.arange(rows), [])


class LabelFinder:
    """The place of a label that is written as text. A model's labels are all of one type, so text is enough."""

    def __init__(self, labels: Sequence[Label], where: str) -> None:
        self._where, self._are_text = where, isinstance(labels[0], str)
        self._places = {self._name(str(label)): place for place, label in enumerate(labels)}

    def _name(self, text: str) -> str:
        return text if self._are_text else cells.plain_name(text)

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
        raise InputError(f"{where} must name every class, and lacks {listing(absent)}.")
    return numbers


def _kind(name: str, array: pa.Array, source: bytes | None, task: Task | None) -> str:
    if source == MIXED:
        if task != "regression" and (task or cells.parse_numbers(array) is None):
            odd = pc.index(cells.matches(array, cells.NUMBER), False).as_py()
            example = f" Row {odd} (counting from 0) has {quote(array[odd].as_py())}." if odd >= 0 else ""
            raise InputError(
                f"The target {quote(name)} mixes text with other types.{example} Send one type.",
                name,
                odd if example else None,
            )
        return "numeric"
    if source == FROM_FILE:
        if task == "classification" and cells.parse_numbers(array) is None:
            spellings = {value.lower() for value in cells.without_marks(array).drop_null().unique().to_pylist()}
            return "boolean" if spellings <= cells.BOOLEANS.keys() else "categorical"
        return read_kind(name, array, source)[0]
    return "numeric" if cells.is_number(array.type) else "categorical"


def _task_of_numbers(name: str, numbers: Array) -> Task:
    if not np.array_equal(numbers, np.floor(numbers)):
        return "regression"
    values = np.unique(numbers)
    repeated = len(numbers) >= 1.5 * len(values)
    if len(values) <= 10 and repeated:
        return "classification"
    if len(values) > 100 and not (repeated and values[-1] - values[0] + 1 == len(values)):
        return "regression"
    raise InputError(
        f"The target {quote(name)} has {len(values)} different whole numbers in {len(numbers)} rows, which "
        "could be classes or quantities. Set `task` to 'classification' or 'regression'.",
        name,
    )


def _code(
    name: str, array: pa.Array, untyped_as: str | None, like: Label | None, first_row: int
) -> tuple[list[Label], Array]:
    """The sorted labels, and each row's place among them; -1 where it has none."""
    values, places = cells.distinct(array)
    used = np.flatnonzero(np.bincount(places)).tolist()
    if len(used) > MAX_CLASSES + 1:
        raise InputError(
            f"The target {quote(name)} has {len(used):,} classes; the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, set `task` to 'regression'.",
            name,
        )
    found = _retype([values[place] for place in used], untyped_as)
    if type(like) is float:
        found = [float(label) if type(label) is int else label for label in found]
    elif type(like) is int:
        found = [int(label) if type(label) is float and label.is_integer() else label for label in found]
    for place, label in zip(used, found, strict=True):
        if like is not None and label is not None and type(label) is not type(like):
            reason = f"is not of the type of the model's labels, such as {quote(like)}."
            raise bad_cell(name, first_row + int(np.argmax(places == place)), label, reason)
        if label in (np.inf, -np.inf) or (isinstance(label, int) and label >= 2**63):
            raise bad_cell(
                name, first_row + int(np.argmax(places == place)), label, "is too large for a label. Send it as text."
            )
    labels = sorted({label for label in found if label is not None})
    code_of = {label: code for code, label in enumerate(labels)}
    codes = np.full(len(values), -1, np.int32)
    codes[used] = [code_of.get(label, -1) for label in found]
    return labels, codes[places]


def _retype(values: list[Any], untyped_as: str | None) -> list[Any]:
    """Labels from a file become booleans or numbers only if each would be written back as it came."""
    absent = cells.MISSING_MARKS if untyped_as in ("numeric", "boolean") else {""}
    values = [None if value in absent or value != value else value for value in values]
    if untyped_as == "boolean":
        return [value and cells.BOOLEANS[value.lower()] for value in values]
    if untyped_as == "numeric":
        texts = [value for value in values if value is not None]
        if all(as_integer(text) is not None for text in texts):
            return [value and int(value) for value in values]
        if all(text in (str(float(text)), cells.plain_name(text)) and abs(float(text)) < 2**53 for text in texts):
            return [value and float(value) for value in values]
    return [value if isinstance(value, Label | None) else float(value) for value in values]


def as_integer(text: str) -> int | None:
    """The 64-bit integer that is written just so, if there is one."""
    digits = text.removeprefix("-")
    if digits.isascii() and digits.isdigit() and len(digits) <= 19 and str(int(text)) == text:
        return int(text) if abs(int(text)) < 2**63 else None
    return None
