"""One table, in any format, locale and form, whole or a row at a time, gives one model and the same answers.

Babel, pandas, openpyxl and Arrow write the files, so that nothing here shares the reader's idea of a format.
"""

from datetime import datetime, timedelta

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

# Each with the separator that its spreadsheets use, and its currency.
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
    """Columns of Python values. The first row shows each column's format beyond doubt, and has no gaps."""

    def with_gaps(first, values):
        return [first, *(None if rng.random() < 0.15 else value for value in values[1:])]

    def rounded(scale, digits):
        return [round(value, digits) for value in (rng.normal(size=ROWS) * scale).tolist()]

    start = datetime(1990, 1, 1)
    return {
        "size": with_gaps(0.25, rounded(10.0 ** rng.integers(0, 4), 3)),
        "count": with_gaps(12_345_678, rng.integers(0, 50_000, ROWS).tolist()),
        "price": with_gaps(1234.56, rounded(5000, 2)),
        "share": with_gaps(0.125, rounded(0.3, 3)),
        "when": with_gaps(
            datetime(1999, 12, 25, 13), [start + timedelta(minutes=n) for n in rng.integers(0, 2e7, ROWS).tolist()]
        ),
        "paid": with_gaps(True, (rng.random(ROWS) < 0.5).tolist()),
        "place": with_gaps("north", rng.choice(WORDS, ROWS).tolist()),
        "y": with_gaps("yes", rng.choice(["yes", "no", "maybe"], ROWS).tolist()),
    }


def as_text(table, locale, gap):
    def moment(value):
        day = dates.format_skeleton("yMd", value, locale=locale)
        return f"{day} {value:%I:%M %p}" if locale == "en_US" else f"{day} {value:%H:%M}"

    spell = {
        "size": lambda value: numbers.format_decimal(value, locale=locale),
        "count": lambda value: numbers.format_decimal(value, locale=locale),
        "price": lambda value: numbers.format_currency(
            value, LOCALES[locale][1], locale=locale, format_type="accounting"
        ),
        "share": lambda value: numbers.format_percent(value, locale=locale, decimal_quantization=False),
        "when": moment,
    }
    return {
        name: [gap if value is None else spell.get(name, str)(value) for value in own] for name, own in table.items()
    }


def rows_of(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def write_arff(table, path):
    def cell(value):
        if value is None:
            return "?"
        return str(value) if type(value) in (int, float) else "'" + str(value).replace("\n", "\\n") + "'"

    kinds = {"when": "date 'yyyy-MM-dd HH:mm:ss'", "paid": "string", "place": "string", "y": "{yes, no, maybe}"}
    header = "".join(f"@attribute {name} {kinds.get(name, 'numeric')}\n" for name in table)
    lines = "".join(",".join(map(cell, row.values())) + "\n" for row in rows_of(table))
    path.write_text(f"@relation r\n{header}@data\n{lines}")


FORMS = [pd.DataFrame, pl.DataFrame, pa.table, rows_of, dict]
WRITERS = {
    "parquet": lambda table, path: pyarrow.parquet.write_table(pa.table(table), path),
    "csv": lambda table, path: pd.DataFrame(table).to_csv(path, index=False),
    "quoted.csv": lambda table, path: pyarrow.csv.write_csv(pa.table(table), path),
    "xlsx": lambda table, path: pd.DataFrame(table).to_excel(path, index=False),
    "jsonl": lambda table, path: pd.DataFrame(table).to_json(path, orient="records", lines=True, date_format="iso"),
    "arff": write_arff,
}


def sources(typed, text, separator, folder):
    """Functions that each give some of the rows in one form. Those that give text come first."""

    def part(table, rows):
        return {name: own[rows] for name, own in table.items()}

    def as_file(rows):
        own = part(text, rows)
        (folder / "local.csv").write_text(written([list(own), *zip(*own.values(), strict=True)], delimiter=separator))
        return folder / "local.csv"

    def in_file(suffix, table):
        def write(rows):
            WRITERS[suffix](part(table, rows), folder / f"table.{suffix}")
            # These CSV files are in another locale than the model may have been trained in.
            return vicinal.File(folder / f"table.{suffix}", decimal="." if suffix.endswith("csv") else None)

        return write

    in_text = [as_file, in_file("xlsx", text), *(lambda rows, form=form: form(part(text, rows)) for form in FORMS)]
    in_types = [in_file(suffix, typed) for suffix in WRITERS]
    return in_text, [*in_types, *(lambda rows, form=form: form(part(typed, rows)) for form in FORMS)]


@pytest.mark.parametrize("seed", range(2 * len(LOCALES)))
def test_every_route_gives_one_model_and_the_same_answers(local, name, tmp_path, seed):
    rng, locale = np.random.default_rng(seed), list(LOCALES)[seed % len(LOCALES)]
    typed = random_table(rng)
    text = as_text(typed, locale, str(rng.choice(["", "NA", "null", "#N/A"])))
    in_text, in_types = sources(typed, text, LOCALES[locale][0], tmp_path)

    reference = local.train(name, typed, "y", validation=None)
    for source in in_types + in_text:
        model = local.train(name, source(slice(None)), "y", validation=None)
        assert (model.schema, model.data_hash) == (reference.schema, reference.data_hash)
        assert (model.rows_read, model.rows) == (ROWS, ROWS - typed["y"].count(None))

    # The last model was trained on text, so it knows the locale.
    expected = local.neighbors(reference, typed, k=5).distances
    for source in in_types + in_text:
        assert np.array_equal(local.neighbors(model, source(slice(None)), k=5).distances, expected)
        for row in range(ROWS) if source is in_text[-2] else rng.choice(ROWS, 3).tolist():
            assert np.array_equal(local.neighbors(model, source(slice(row, row + 1)), k=5).distances, expected[[row]])


SUITE = [
    *("amazon_access", "bike_hourly", "card_default", "concrete", "credit_scoring", "diamonds", "fetal_state"),
    *("game_sales", "house_prices", "injury_claims", "insurance_lapse", "leaf_species", "loan_default"),
    *("midwest_survey", "open_payments"),
    pytest.param(
        "food_reviews", marks=pytest.mark.xfail(raises=vicinal.InvalidArgument, reason="Its one column is free text")
    ),
]


@pytest.mark.parametrize("table", SUITE)
def test_real_tables_train_from_parquet_and_from_csv(local, name, public, tmp_path, table):
    frame = public(f"suite/{table}").to_pandas()
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    task = "regression" if frame.target.dtype.kind == "f" else "classification"
    from_parquet = local.train(name, SHARED / "suite" / f"{table}.parquet", "target", task=task, validation=None)
    from_csv = local.train(name, path, "target", task=task, validation=None)
    assert from_csv.rows == from_parquet.rows == len(frame)
    assert list(from_csv.schema) == list(from_parquet.schema)

    frame[:200].to_csv(path, index=False)
    for model in (from_parquet, from_csv):
        by_route = [local.predict(model, data).values for data in (path, frame[:200], pd.read_csv(path))]
        assert all(np.array_equal(answers, by_route[0]) for answers in by_route)
