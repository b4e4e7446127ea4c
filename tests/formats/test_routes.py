"""One table gives one model and the same answers by every route: in any file format, locale or in-memory form.

Babel, pandas, openpyxl and Arrow write the files, so that nothing here shares the reader's idea of a format.
"""

from datetime import datetime, timedelta
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from babel import dates, numbers

import vicinal
from tests.support.data import SHARED, written

# For each locale: the separator that its spreadsheets use, and its currency.
LOCALES = {
    "en_US": (",", "USD"),
    "en_GB": ("\t", "GBP"),
    "en_IN": (",", "INR"),
    "de_DE": (";", "EUR"),
    "de_CH": (";", "CHF"),
    "fr_FR": (";", "EUR"),
    "pt_BR": (";", "BRL"),
    "sv_SE": ("\t", "SEK"),
    "nl_NL": ("|", "EUR"),
    "ja_JP": (",", "USD"),
}
WORDS = ["north", "south, far", 'the "east"', "Zürich", "東京", "two\nlines"]
ROWS = 24


def random_table(rng):
    """Make columns of Python values. The first row has no missing value, and shows each format unambiguously."""

    def with_missing(first, values):
        return [first, *(None if rng.random() < 0.15 else value for value in values[1:])]

    def rounded(scale, digits):
        return [round(value, digits) for value in (rng.normal(size=ROWS) * scale).tolist()]

    start = datetime(1990, 1, 1)
    return {
        "size": with_missing(0.25, rounded(10.0 ** rng.integers(0, 4), 3)),
        "count": with_missing(12_345_678, rng.integers(0, 50_000, ROWS).tolist()),
        "price": with_missing(1234.56, rounded(5000, 2)),
        "rate": with_missing(0.125, rounded(0.3, 3)),
        "when": with_missing(
            datetime(1999, 12, 25, 13), [start + timedelta(minutes=n) for n in rng.integers(0, 2e7, ROWS).tolist()]
        ),
        "paid": with_missing(True, (rng.random(ROWS) < 0.5).tolist()),
        "place": with_missing("north", rng.choice(WORDS, ROWS).tolist()),
        "y": with_missing("yes", rng.choice(["yes", "no", "maybe"], ROWS).tolist()),
    }


def as_text(table, locale, missing_mark):
    """Write every cell of a table as the locale does."""
    _, currency = LOCALES[locale]

    def write_timestamp(value):
        day = dates.format_skeleton("yMd", value, locale=locale)
        return f"{day} {value:%I:%M %p}" if locale == "en_US" else f"{day} {value:%H:%M}"

    writers = {
        "size": partial(numbers.format_decimal, locale=locale),
        "count": partial(numbers.format_decimal, locale=locale),
        "price": partial(numbers.format_currency, currency=currency, locale=locale, format_type="accounting"),
        "rate": partial(numbers.format_percent, locale=locale, decimal_quantization=False),
        "when": write_timestamp,
    }
    texts = {}
    for name, values in table.items():
        write = writers.get(name, str)
        texts[name] = [missing_mark if value is None else write(value) for value in values]
    return texts


def as_records(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def write_arff(table, path):
    def write_cell(value):
        if value is None:
            return "?"
        if type(value) in (int, float):
            return str(value)
        escaped = str(value).replace("\n", "\\n")
        return f"'{escaped}'"

    types = {"when": "date 'yyyy-MM-dd HH:mm:ss'", "paid": "string", "place": "string", "y": "{yes, no, maybe}"}
    header = "".join(f"@attribute {name} {types.get(name, 'numeric')}\n" for name in table)
    lines = "".join(",".join(map(write_cell, row.values())) + "\n" for row in as_records(table))
    path.write_text(f"@relation r\n{header}@data\n{lines}")


IN_MEMORY_FORMS = [pd.DataFrame, pl.DataFrame, pa.table, as_records, dict]
WRITERS_BY_SUFFIX = {
    "parquet": lambda table, path: pyarrow.parquet.write_table(pa.table(table), path),
    "csv": lambda table, path: pd.DataFrame(table).to_csv(path, index=False),
    "quoted.csv": lambda table, path: pyarrow.csv.write_csv(pa.table(table), path),
    "xlsx": lambda table, path: pd.DataFrame(table).to_excel(path, index=False),
    "jsonl": lambda table, path: pd.DataFrame(table).to_json(path, orient="records", lines=True, date_format="iso"),
    "arff": write_arff,
}


def as_file(suffix, folder, table):
    path = folder / f"table.{suffix}"
    WRITERS_BY_SUFFIX[suffix](table, path)
    # These CSV files may be in another locale than the model was trained in.
    return vicinal.File(path, decimal="." if suffix.endswith("csv") else None)


def as_locale_csv(separator, folder, table):
    path = folder / "local.csv"
    path.write_text(written([list(table), *zip(*table.values(), strict=True)], delimiter=separator))
    return path


def make_routes(typed, text, separator, folder):
    """Return pairs of a table and a function that puts it in one form. The routes of text come last."""
    typed_forms = [*(partial(as_file, suffix, folder) for suffix in WRITERS_BY_SUFFIX), *IN_MEMORY_FORMS]
    text_forms = [partial(as_locale_csv, separator, folder), partial(as_file, "xlsx", folder), *IN_MEMORY_FORMS]
    return [(typed, form) for form in typed_forms] + [(text, form) for form in text_forms]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2 * len(LOCALES)))
def test_every_route_gives_one_model_and_the_same_answers(local, name, tmp_path, seed):
    rng = np.random.default_rng(seed)
    locale = list(LOCALES)[seed % len(LOCALES)]
    separator, _ = LOCALES[locale]
    typed = random_table(rng)
    text = as_text(typed, locale, missing_mark=str(rng.choice(["", "NA", "null", "#N/A"])))
    routes = make_routes(typed, text, separator, tmp_path)

    reference = local.train(name, typed, "y", validation=None)
    for table, to_form in routes:
        model = local.train(name, to_form(table), "y", validation=None)
        assert (model.schema, model.data_hash) == (reference.schema, reference.data_hash)
        assert (model.rows_read, model.rows) == (ROWS, ROWS - typed["y"].count(None))

    # The last model was trained on text, so it knows the locale.
    expected = local.neighbors(reference, typed, k=5).distances
    for table, to_form in routes:
        assert np.array_equal(local.neighbors(model, to_form(table), k=5).distances, expected)
        # Records of text are read cell by cell and are quick to send, so each of their rows is tried alone.
        is_text_records = table is text and to_form is as_records
        for row in range(ROWS) if is_text_records else rng.choice(ROWS, 3).tolist():
            one_row = {column: values[row : row + 1] for column, values in table.items()}
            assert np.array_equal(local.neighbors(model, to_form(one_row), k=5).distances, expected[[row]])


REAL_TABLES = [
    *("amazon_access", "bike_hourly", "card_default", "concrete", "credit_scoring", "diamonds", "fetal_state"),
    *("game_sales", "house_prices", "injury_claims", "insurance_lapse", "leaf_species", "loan_default"),
    *("midwest_survey", "open_payments"),
    pytest.param(
        "food_reviews", marks=pytest.mark.xfail(raises=vicinal.InvalidArgument, reason="Its one column is free text")
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("table", REAL_TABLES)
def test_real_tables_train_from_parquet_and_from_csv(local, name, public, tmp_path, table):
    frame = public(f"suite/{table}").to_pandas()
    path = tmp_path / "table.csv"
    frame.to_csv(path, index=False)
    task = "regression" if frame.target.dtype.kind == "f" else "classification"
    from_parquet = local.train(name, SHARED / "suite" / f"{table}.parquet", "target", task=task, validation=None)
    from_csv = local.train(name, path, "target", task=task, validation=None)
    assert from_csv.rows == from_parquet.rows == len(frame)
    assert list(from_csv.schema) == list(from_parquet.schema)

    frame[:200].to_csv(path, index=False)
    for model in (from_parquet, from_csv):
        by_route = [local.predict(model, data).values for data in (path, frame[:200], pd.read_csv(path))]
        assert all(np.array_equal(answers, by_route[0]) for answers in by_route)
