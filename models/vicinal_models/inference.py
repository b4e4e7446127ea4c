"""Working out each training column's kind, and which columns are no features."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vicinal_models import cells
from vicinal_models.encoding import usable_column
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, Notice, bad_cell, listing, quote
from vicinal_models.schema import MIXED, Column, Kind, origin
from vicinal_models.sequences import channels_of

_ROWS_TO_TELL = 20
_NEARLY_ALL = 0.9
_FEW_CODES = 10
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uid|uuid|guid)($|[^a-z]))|[a-z]I[dD]$|^(?i:unnamed: 0|index|rowid|)$")

_DIGITS = "-?[0-9]*"
_FORMATTED_NUMBER = r"[(+-]?[$€£¥]? ?[+-]?[0-9]+([., '\x{A0}\x{202F}][0-9]{3})*([.,][0-9]+)? ?[%$€£¥)]?"
_WITH_UNIT = r"[+-]?[0-9]+([.,][0-9]+ ?| )[\p{L}°/²³]{1,6}"
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_OTHER_DATE = (
    rf"([0-9]{{1,2}}[/.-][0-9]{{1,2}}[/.-][0-9]{{4}}|[0-9]{{1,4}}/[0-9]{{1,2}}/[0-9]{{1,2}}"
    r"|[0-3][0-9]-(0[1-9]|1[0-2])-[0-9]{2}|(0[1-9]|1[0-2])\.(0[1-9]|1[0-2])\.[0-9]{2}"
    rf"|([0-9]{{1,2}}[ -]{_MONTH}[ -]|{_MONTH} [0-9]{{1,2}},? )[0-9]{{2,4}})( .*)?"
)


def infer_columns(
    table: pa.Table, names: Sequence[str], declared: Mapping[str, Column], *, chosen: bool
) -> tuple[list[Column], pa.Table, list[Notice]]:
    """The features among `names`, and their cells. Names that the caller has `chosen` are all kept."""
    places = {name: place for place, name in enumerate(table.column_names)}
    columns, arrays, notices = [], [], []
    for name in names:
        array = usable_column(table, places[name], lists=name not in declared or declared[name].kind == "sequence")
        source = origin(table.field(places[name]))
        if cells.is_list(array.type):
            column = Column(name=name, kind="sequence", channels=channels_of(name, array))
        elif name in declared and declared[name].kind == "sequence":
            raise InputError(f"Column {quote(name)} is declared a sequence, but its cells are not lists.", name)
        elif name in declared:
            column = _complete(declared[name], array)
        else:
            kind, array = read_kind(name, array, source)
            column = _complete(Column(name=name, kind=kind), array)
            if not chosen and (notice := _no_feature(column, array)):
                notices.append(notice)
                continue
            is_text = cells.is_text(table.field(places[name]).type)
            if source is None and is_text and len(column.categories) > _FEW_CODES and _are_digits(column.categories):
                message = (
                    f"Column {quote(name)} has digits sent as text, which are taken as categories. "
                    "If they are quantities, declare it numeric."
                )
                notices.append(Notice("digits_as_categories", message, name))
        notices += similar_values(name, column.categories)
        columns.append(column)
        arrays.append(array)
    if not columns:
        reasons = " ".join(notice.message for notice in notices[:3])
        raise InputError(f"The table has no column to learn from. {reasons}".strip())
    return columns, pa.table(arrays, [column.name for column in columns]), notices


def similar_values(name: str, values: Sequence[object]) -> list[Notice]:
    """Male and MALE may be a slip, or may be meant, as in a and A. So they stay apart, and the user is told."""
    seen: dict[str, str] = {}
    for value in values:
        if isinstance(value, str):
            other = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().strip(" ."), value)
            if other != value:
                message = f"Column {quote(name)} has both {quote(other)} and {quote(value)}, which count as different."
                return [Notice("similar_values", message, name)]
    return []


def read_kind(name: str, array: pa.Array, source: bytes | None) -> tuple[Kind, pa.Array]:
    """A column's kind, and its cells, parsed where that was needed to tell."""
    if pa.types.is_dictionary(array.type):
        return "ordinal" if array.type.ordered else "categorical", array
    if pa.types.is_boolean(array.type):
        return "boolean", array
    if cells.is_moment(array.type):
        return "timestamp", array
    if not cells.is_text(array.type):
        return "numeric", array
    # Digits that the caller typed as text, or that keep leading zeros, are codes and not quantities.
    numbers = cells.parse_numbers(array)
    if numbers is None and (moments := cells.parse_moments(array)) is not None:
        return "timestamp", moments
    if numbers is None or numbers.null_count == len(numbers):
        # Coded once here, the text need not be hashed again.
        coded = array.dictionary_encode()
        kind = _text_kind(name, coded, source)
        return kind, coded if kind == "categorical" else array
    if (source is None and _is_digits(array)) or _is_zero_padded(array):
        return "categorical", array
    return "numeric", numbers


def _is_digits(array: pa.Array) -> bool:
    return all(pc.all(cells.matches(part, _DIGITS)).as_py() is not False for part in (array[:16], array))


def _are_digits(names: Sequence[str]) -> bool:
    return all(re.fullmatch(_DIGITS, name) for name in names)


def _is_zero_padded(text: pa.Array) -> bool:
    return bool(pc.any(cells.matches(text.filter(pc.starts_with(text, "0")), cells.ZERO_PADDED)).as_py())


def _text_kind(name: str, coded: pa.DictionaryArray, source: bytes | None) -> Kind:
    """Text that is mostly of one kind has that kind, so that a typo is reported and not learned."""
    texts = cells.without_marks(pc.utf8_trim_whitespace(coded.dictionary))
    rows = np.bincount(coded.indices.drop_null().to_numpy(), minlength=len(texts))
    merged = texts.dictionary_encode()
    values, is_value = merged.dictionary, merged.is_valid().to_numpy(zero_copy_only=False)
    counts = np.bincount(merged.indices.drop_null().to_numpy(), rows[is_value], len(values))

    def having(pattern: str) -> Array:
        return cells.matches(values, pattern).to_numpy(zero_copy_only=False)

    def most(chosen: Array) -> bool:
        return bool(2 * counts[chosen].sum() > counts.sum())

    if len(values) and having("(?i:true|false)").all():
        return "boolean"
    # The patterns below take milliseconds to compile, and all need digits near the start.
    if source != MIXED and not most(
        having("(?s:([^A-Za-z0-9]{0,4}|[ADFJMNOS][a-z]{2,8} )[0-9].*)|[+-]?(?i:inf|infinity)")
    ):
        return "categorical"
    if most(having(cells.MOMENT)):
        return "timestamp"
    numeric = having(cells.NUMBER)
    # A few values with a unit are categories, such as "36 months" and "60 months".
    formatted = having(_FORMATTED_NUMBER + f"|{_WITH_UNIT}" * (len(values) > _FEW_CODES)) & ~numeric
    dates = having(_OTHER_DATE)
    for odd, looks, reason in [
        (
            formatted,
            formatted | numeric,
            "is not a plain number. If its mark is ambiguous, set `decimal` (--decimal) to '.' or ','. "
            "Otherwise write numbers as 1234.5, with no units",
        ),
        (dates, dates, f"looks like a date. {cells.DATE_ADVICE}"),
    ]:
        if most(looks) and counts[odd].sum() > counts[~looks].sum():
            value = values.filter(odd)[0].as_py()
            row = pc.index(texts.take(coded.indices), value).as_py()
            raise bad_cell(name, row, value, f"{reason}, or declare the column categorical.")
    if source == MIXED and numeric.any():
        return "numeric"
    if not most(numeric):
        return "categorical"
    # Whole numbers beside much other text are codes: 1, 2, 3+, or ticket numbers.
    whole = having("[0-9]+")[numeric].all()
    strays = counts[~numeric].sum()
    much_text = strays >= max(3, 0.05 * counts.sum())
    if whole and much_text and (numeric.sum() <= _FEW_CODES or (~numeric).sum() > _FEW_CODES):
        return "categorical"
    return "categorical" if source is None and whole and numeric.sum() <= _FEW_CODES else "numeric"


def _complete(column: Column, array: pa.Array) -> Column:
    """Add the categories that the cells hold, or check the cells against a declared order."""
    if column.kind not in ("categorical", "ordinal"):
        return column
    values, places = cells.distinct(array)
    names = [cells.category_name(value) for value in values]
    used = {names[place] for place in np.flatnonzero(np.bincount(places)).tolist()} - {None}
    present = sorted(name for name in used if name is not None)
    if column.kind == "categorical":
        return Column(name=column.name, kind=column.kind, categories=tuple(present))
    order = column.categories or _implied_order(column.name, array, names, present)
    known = {cells.plain_name(name) for name in order}
    for name in present:
        if cells.plain_name(name) not in known and name not in cells.MISSING_MARKS:
            row = int(np.argmax(places == names.index(name)))
            raise bad_cell(column.name, row, name, f"is not in the column's order: {listing(order)}.")
    return Column(name=column.name, kind=column.kind, categories=order)


def _implied_order(name: str, array: pa.Array, names: list[str | None], present: list[str]) -> tuple[str, ...]:
    if pa.types.is_dictionary(array.type) and array.type.ordered:
        return tuple(dict.fromkeys(name for name in names if name is not None))
    try:
        return tuple(sorted(set(present) - cells.MISSING_MARKS, key=cells.to_number))
    except cells.Unreadable:
        raise InputError(
            f"Column {quote(name)} is declared ordinal: give the order of {listing(present)}.", name
        ) from None


def _no_feature(column: Column, array: pa.Array) -> Notice | None:
    is_float = pa.types.is_floating(array.type)
    known = len(array) - (pc.is_null(array, nan_is_null=True).true_count if is_float else array.null_count)
    if known == 0 or (column.kind == "categorical" and not column.categories):
        return Notice("empty_column", f"Column {quote(column.name)} is empty, and was left out.", column.name)
    named_as_id = bool(_ID_NAME.search(column.name))
    if column.kind == "categorical":
        identifies = len(column.categories) >= _NEARLY_ALL * known and known >= (3 if named_as_id else _ROWS_TO_TELL)
    elif column.kind == "numeric" and (named_as_id or column.name.endswith("id")):
        numbers = np.unique(pc.cast(array, pa.float64(), safe=False).drop_null().to_numpy())
        numbers = numbers[~np.isnan(numbers)]
        # "customerid" counts rows off one by one; "paid" does not.
        counts_rows = known >= _ROWS_TO_TELL and numbers[-1] - numbers[0] + 1 == known
        whole = np.array_equal(numbers, np.floor(numbers))
        identifies = whole and len(numbers) >= _NEARLY_ALL * known and (named_as_id or counts_rows)
    else:
        identifies = False
    if not identifies:
        return None
    message = f"Column {quote(column.name)} only identifies rows, and was left out. To use it, name it in `features`."
    return Notice("identifier_column", message, column.name)
