"""Dates are read as people write them, in an order that their own column or the caller settles."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import vicinal
from tests.support.reading import EXACT, as_dates, column_file, stored


@pytest.mark.parametrize(
    ("texts", "timestamps", "pattern"),
    [
        (["2023-01", "2024-12"], ["2023-01-01", "2024-12-01"], "%Y-%m"),
        (["Jan-23", "Dec-99"], ["2023-01-01", "1999-12-01"], "%b-%y"),
        (["March 2023", "Sept 2024"], ["2023-03-01", "2024-09-01"], "%b %Y"),
        (["14JAN2023", "01FEB2023:10:30:00"], ["2023-01-14", "2023-02-01 10:30:00"], "%d%b%Y"),
        (
            ["2026-01-14 10:00:00 UTC", "2026-01-14 10:00:00 +0200"],
            ["2026-01-14 10:00:00", "2026-01-14 08:00:00"],
            None,
        ),
        (["Wed, 14 Jan 2026 10:00:00 GMT", "1st Feb 2026"], ["2026-01-14 10:00:00", "2026-02-01"], "%d %b %Y"),
        (["3/31/26 12:05 AM", "4/3/26 12:05 PM"], ["2026-03-31 00:05:00", "2026-04-03 12:05:00"], "%m/%d/%y"),
        (["25.12.99", "03.04.26", "NA"], ["1999-12-25", "2026-04-03", None], "%d.%m.%y"),
        (["9999-12-31", "0001-01-01"], ["9999-12-31", "0001-01-01"], None),
    ],
    ids=str,
)
def test_dates_are_read_as_people_write_them(local, name, file, texts, timestamps, pattern):
    model = local.train(name, column_file(file, texts), "y", params=EXACT)
    assert as_dates(stored(local, model)) == timestamps
    assert model.schema["x"].format.get("date_pattern") == pattern
    for text, timestamp in zip(texts, timestamps, strict=True):
        found = local.neighbors(model, [{"x": text}, {"x": timestamp}], k=2).distances
        assert found[0].tolist() == found[1].tolist()


def test_version_numbers_stay_labels_and_do_not_settle_a_date_order(local, name, file):
    path = file("day,y\n03/04/2026,1.2.10\n05/04/2026,1.14.10\n")
    with pytest.raises(vicinal.InvalidArgument, match="--date-order"):
        local.train(name, path, "y")
    assert local.train(name, vicinal.File(path, date_order="dmy"), "y").classes == ["1.14.10", "1.2.10"]


def test_another_column_does_not_settle_a_date_order(local, name, file):
    with pytest.raises(vicinal.InvalidArgument, match=r"'end'.*--date-order"):
        local.train(name, file("start,end,y\n13/04/2026,03/04/2026,a\n14/04/2026,05/04/2026,b\n"), "y")


def test_a_datetime_after_a_date_keeps_its_time(local, name):
    values = [date(2026, 1, 1), datetime(2026, 1, 2, 10, 30)]
    for data in (
        {"x": values, "y": list("ab")},
        pd.DataFrame({"x": pd.Series(values, dtype=object), "y": list("ab")}),
    ):
        assert as_dates(stored(local, local.train(name, data, "y"))) == ["2026-01-01", "2026-01-02 10:30:00"]


@pytest.mark.parametrize(
    "pattern", ["%d/%m/%Y %H:%M:%S.%f", "%m/%d/%Y %-I:%M:%S %p", "%d.%m.%Y", "%d %b %Y %H:%M +0100"]
)
def test_a_long_column_of_dates_is_read_as_pandas_reads_it(local, name, pattern):
    seconds = np.random.default_rng(0).integers(0, 2 * 10**12, 3000) / 1000
    texts = [None, "NA", *pd.to_datetime(seconds, unit="s").strftime(pattern)]
    parsing_pattern = pattern.replace("%-", "%").replace("+0100", "%z")
    parsed = pd.to_datetime([None, None, *texts[2:]], format=parsing_pattern)
    labels = np.arange(len(texts)) % 2
    assert local.train(name, {"x": texts}, labels).data_hash == local.train(name, {"x": parsed}, labels).data_hash
