"""The formats other than delimited text."""

import csv
import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vicinal.errors import InvalidArgument, ResourceExhausted
from vicinal.files.delimited import CELLS_IN_A_PART, duck, in_parts, literal
from vicinal.files.options import Expected, File
from vicinal.wire.arrow import FROM_FILE, MIXED, ORIGIN, check_width, sendable, table_of

MAX_SPARSE_CELLS = 2**29

_PLAIN_JSON = re.compile(r"(BIGINT|DOUBLE|BOOLEAN|VARCHAR)(\[\])*").fullmatch
_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_ARFF_VALUE = re.compile(rf"\s*(?:{_QUOTED}|([^,]*?))\s*(?:,|$)")
_ARFF_ENTRY = re.compile(rf"\s*(\d+)\s+(?:{_QUOTED}|([^,]*?))\s*(?:,|$)")
_ARFF_ATTRIBUTE = re.compile(rf"@attribute\s+(?:{_QUOTED}|([^\s{{]+))\s*(.*)", re.IGNORECASE)


def _sendable(table: pa.Table) -> pa.Table:
    columns = zip(table.schema, table.columns, strict=True)
    return table_of([sendable(*column) for column in columns if not column[0].name.startswith("__index_level_")])


def parquet(path: Path, whole: bool) -> Iterator[pa.Table]:
    import pyarrow.parquet

    with path.open("rb") as file:
        source = pyarrow.parquet.ParquetFile(file, buffer_size=0 if whole else 2**20, pre_buffer=whole)
        if whole or not source.metadata.num_rows:
            yield _sendable(source.read())
        else:
            for batch in source.iter_batches(max(CELLS_IN_A_PART // len(source.schema_arrow), 1)):
                yield _sendable(pa.table(batch))


def json_lines(path: Path, file: File, whole: bool) -> Iterator[pa.Table]:
    """An absent key is a missing value. Dates stay text, or DuckDB would guess their order."""
    with duck(file) as database:
        options = {"records": "true", "hive_partitioning": False, "compression": "uncompressed"}
        found = database.read_json(
            literal(path), sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0.0, **options
        )
        kinds = dict(zip(found.columns, map(str, found.types), strict=True))
        read_as = {name: kind if _PLAIN_JSON(kind) else "VARCHAR" for name, kind in kinds.items()}
        for table in in_parts(database.read_json(literal(path), columns=read_as, **options), whole):
            fields = [
                each.with_metadata({ORIGIN: MIXED}) if kinds[each.name] == "JSON" else each for each in table.schema
            ]
            yield _sendable(table.cast(pa.schema(fields)))


def libsvm(path: Path, file: File, expected: Expected) -> Iterator[pa.Table]:
    """The label is called `label`, and each feature x and its index. What a line leaves out is 0."""
    labels, counts, pairs = [], [], []
    with path.open(encoding="utf-8-sig") as text:
        for number, line in enumerate(text, 1):
            if not (words := line.partition("#")[0].split()):
                continue
            entries = [word.partition(":")[::2] for word in words[1:] if not word.startswith("qid:")]
            try:
                pairs.append(np.array([(int(index), float(value)) for index, value in entries]).reshape(-1, 2))
            except ValueError:
                raise InvalidArgument(
                    f"Cannot read {file}. Line {number} is not a label, then index:value pairs."
                ) from None
            labels.append(words[0])
            counts.append(len(entries))
    indexes, values = np.concatenate(pairs).T
    # A model's columns are all there, even those that are 0 in every line.
    known = [int(name[1:]) for name in expected.schema if re.fullmatch("x[0-9]+", name)]
    used = np.union1d(indexes, known).astype(int)
    check_width(len(used))
    if len(used) * len(labels) > MAX_SPARSE_CELLS:
        raise ResourceExhausted(f"{file} has {len(labels):,} x {len(used):,} cells; the limit is {MAX_SPARSE_CELLS:,}.")
    columns = np.zeros((len(used), len(labels)))
    columns[np.searchsorted(used, indexes), np.repeat(np.arange(len(labels)), counts)] = values
    features = [
        (pa.field(f"x{index}", pa.float64()), pa.array(column)) for index, column in zip(used, columns, strict=True)
    ]
    yield table_of([(pa.field("label", pa.string(), metadata={ORIGIN: FROM_FILE}), pa.array(labels)), *features])


def _as_csv(rows: Iterator[list[Any]], folder: Path) -> Path:
    with (folder / "converted").open("w", encoding="utf-8", newline="") as copy:
        csv.writer(copy, lineterminator="\n").writerows(rows)
    return folder / "converted"


def workbook_as_csv(path: Path, file: File, folder: Path) -> Path:
    """So that its titles, gaps and numbers typed as text are read as they are in any other file."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    def text(cell: Any) -> Any:
        if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
            return int(cell)
        return cell.isoformat() if isinstance(cell, date) else cell

    try:
        with path.open("rb") as packed, CalamineWorkbook.from_filelike(packed) as book:
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            names = (
                [name for name in book.sheet_names if name.casefold() == file.sheet.casefold()] if file.sheet else shown
            )
            sheets = [
                sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height
            ]
            if len(sheets) != 1:
                raise InvalidArgument(f"Name the sheet of {file} that has the table as `sheet` (--sheet): {shown}.")
            return _as_csv((list(map(text, row)) for row in sheets[0].to_python()), folder)
    except CalamineError as error:
        raise InvalidArgument(
            f"Cannot read {file} as a spreadsheet: {error}. If it is an archive, unpack it."
        ) from None


def arff_as_csv(path: Path, file: File, folder: Path) -> tuple[Path, set[str]]:
    """Also gives the nominal columns."""
    names, zeros, nominal = [], [], set()

    def value(single: str, double: str, plain: str) -> str:
        return "" if plain == "?" else plain or re.sub(r"\\(.)", r"\1", single or double)

    def rows(lines: Iterator[str]) -> Iterator[list[Any]]:
        for line in lines:
            if line.lower().startswith("@data"):
                break
            if attribute := _ARFF_ATTRIBUTE.fullmatch(line):
                *name, kind = attribute.groups("")
                names.append(value(*name))
                zeros.append(value(*_ARFF_VALUE.findall(kind.strip("{} "))[0]) if kind.startswith("{") else "0")
                nominal.update(names[-1:] * kind.startswith("{"))
        yield names
        for line in lines:
            if line.startswith("{"):
                given = {int(place): value(*rest) for place, *rest in _ARFF_ENTRY.findall(line.strip("{} "))}
                yield [given.get(place, zero) for place, zero in enumerate(zeros)]
            elif line and not line.startswith("%"):
                row = [value(*each) for each in _ARFF_VALUE.findall(line)[:-1]]
                if len(row) != len(names):
                    raise InvalidArgument(f"Cannot read {file}: {line[:80]!r} has {len(row)} values, not {len(names)}.")
                yield row

    with path.open(encoding="utf-8-sig") as text:
        return _as_csv(rows(map(str.strip, text)), folder), nominal
