"""Which values mean missing: the usual marks, those that the caller declares, and those that are categories."""

import numpy as np
import pandas as pd
import pytest

import vicinal
from tests.support.data import written
from tests.support.reading import EXACT, stored


def test_declared_missing_values_are_stored_and_hold_for_every_form_of_table(local, name, file):
    path = vicinal.File(file("x,z,y\n-200,1,a\n3,2,b\n5,-200.0,-200\n7,4,a\n"), missing=[-200])
    model = local.train(name, path, "y", params=EXACT)
    assert (model.rows, model.schema["x"].format) == (3, {"missing": ["-200"]})
    expected = local.neighbors(model, [[None, 2]], k=3).distances
    for data in ([[-200, 2]], [["-200,0", 2]], np.array([[-200.0, 2]]), {"x": [-200], "z": [2]}, file("x,z\n-200,2\n")):
        assert np.array_equal(local.neighbors(model, data, k=3).distances, expected)
    frame = pd.read_csv(file("x,z,y\n-200,1,a\n3,2,b\n7,4,a\n"))
    assert local.train(name, frame, "y", missing=-200).data_hash == model.data_hash


@pytest.mark.parametrize(
    ("texts", "categories"),
    [
        (["FR", "NA", "DE"], ["DE", "FR", "NA"]),
        (["gravel", "NA", "paved"], ["gravel", "paved"]),
        (["brick", "None", "stone"], ["None", "brick", "stone"]),
        (["brick", "None", "NA", "", "null"], ["brick"]),
        (["yes", "N/A", "no"], ["N/A", "no", "yes"]),
        (["007", "012", "130"], ["007", "012", "130"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("algorithm", ["knn", "naive_bayes", "cart"])
def test_a_file_gets_the_same_answers_after_pandas_has_read_it(local, name, file, texts, categories, algorithm):
    rows = [(text, f"c{row}") for row, text in enumerate(texts)]
    path = file(written([("x", "y"), *rows, *[rows[0]] * 5]))
    model = local.train(name, path, "y", algorithm=algorithm)
    assert model.schema["x"].categories == categories
    from_file = local.predict(model, path, probabilities=True)
    from_frame = local.predict(model, pd.read_csv(path), probabilities=True)
    assert np.array_equal(from_file.probabilities, from_frame.probabilities)
    assert not from_frame.warnings


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("row_names", [False, True])
def test_in_a_file_from_r_only_an_unquoted_na_is_missing(local, name, file, separator, row_names):
    rows = [['"NA"', "1.5", '"yes"'], ['"FR"', "NA", '"no"'], ["NA", "2", '"no"'], ['"FR"', "3", "NA"]]
    if row_names:
        rows = [[f'"{number}"', *row] for number, row in enumerate(rows, 1)]
    path = file("".join(separator.join(row) + "\n" for row in [['"place"', '"x"', '"y"'], *rows]))
    model = local.train(name, path, "y")
    assert (list(model.schema), model.classes, model.rows_left_out) == (["place", "x"], ["no", "yes"], {"no target": 1})
    assert (stored(local, model, "place"), stored(local, model)) == (["NA", "FR", None], [1.5, None, 2])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["yes", "NA", "no"], ["no", "yes"]),
        (["None", "mild", "N/A"], ["N/A", "None", "mild"]),
        (["EU", "NA"], ["EU", "NA"]),
    ],
)
def test_a_missing_mark_among_labels_is_a_class_only_if_it_could_be_meant_as_one(local, name, file, labels, classes):
    path = file(written([("x", "y"), *enumerate(labels)]))
    assert local.train(name, path, "y").classes == classes
    assert local.train(name, path, "y", column_types={"y": "categorical"}).classes == sorted(labels)
